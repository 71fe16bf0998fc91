#include "incoming.hpp"

#include "heap.hpp"
#include "listener.hpp"

namespace hodcart::detail::ipc {

Incoming::Incoming(Descriptor socket, int pid, Listener& inbox)
    : inbox_(&inbox), departure_{.pid = pid} {
  set_socket(std::move(socket));
}

bool Incoming::has_message() {
  if (!lane_ || has_left_) return false;
  if (head_ == tail_ && !is_sealed_) head_ = lane().head.load();
  if (head_ - tail_ <= lane_slots) return head_ != tail_;
  drop(concat("it claims to have sent ", head_, " messages, when ", tail_,
              " were received and its queue holds ", lane_slots));
  return false;
}

std::optional<Incoming::QuietLane> Incoming::quiet_lane() const {
  if (!lane_ || has_left_ || is_sealed_) return std::nullopt;
  return QuietLane{lane_, tail_};
}

void Incoming::ask_for_message() {
  if (lane_) lane().wants_message = 1;
}

void Incoming::copy_next(Slot& copy) const {
  const Slot& slot = lane().slots[tail_ % lane_slots];
  copy_out(&copy.bytes, &slot.bytes, sizeof(copy.bytes));
  copy_out(copy.data.data(), slot.data.data(),
           copy.bytes <= slot.data.size() ? copy.bytes : sizeof(Reference));
}

Block& Incoming::borrow(const Reference& reference) {
  if (reference.ticket >= most_tickets) fail_damaged("there is no ticket ", reference.ticket);
  if (reference.is_returned != 0) return hold_own(reference);

  // The segment was announced before the message was sent, but the notice may not have been read.
  auto segment = segments_.find(reference.segment);
  for (std::size_t read = 0; segment == segments_.end(); ++read) {
    if (has_left_ || !socket().is_open() || read == most_segments ||
        read_notice() != Outcome::done) {
      fail_damaged("it names the segment ", reference.segment, ", which it has not announced");
    }
    segment = segments_.find(reference.segment);
  }
  const Mapping& memory = *segment->second;
  if (reference.offset % block_alignment != 0 || reference.offset >= memory.bytes() ||
      reference.bytes > memory.bytes() - reference.offset) {
    fail_damaged("it names ", reference.bytes, " bytes at offset ", reference.offset,
                 " in a segment of ", memory.bytes());
  }
  char* data = memory.data() + reference.offset;
  Loan& loan = loans_[data];
  if (loan.holds++ > 0) return loan;
  loan.owner = loan.lender = this;
  loan.data = data;
  loan.segment = reference.segment;
  loan.offset = reference.offset;
  loan.forks = fork_count();
  loan.memory = segment->second;
  return loan;
}

bool Incoming::finish(std::span<const Borrowed> storages) noexcept {
  if (has_left_) return false;
  for (const auto& [storage, ticket] : storages) {
    Block& block = *block_of(storage);
    if (block.lender != nullptr && !static_cast<Loan&>(block).ticket) {
      static_cast<Loan&>(block).ticket = ticket;
    } else {
      give_back(ticket, false);  // One hold is enough.
    }
  }
  lane().tail.store(++tail_);
  if (take_request(lane().wants_room)) ring(lane().room);
  // `borrow` may have read the notices that would have told the watcher to look.
  if (is_leaving_ || lane().is_outbox_gone.load(std::memory_order_relaxed) != 0) settle();
  return true;
}

void Incoming::give_back(std::uint32_t ticket, bool is_in_doubt) noexcept {
  if (!socket().is_open()) return;
  // A sender takes the whole stack, so an honest one makes this fail once at most.
  constexpr int tries = 16;
  std::uint32_t top = lane().released.load(std::memory_order_relaxed);
  for (int i = 0; i < tries; ++i) {
    lane().next_released[ticket].store(top | (is_in_doubt ? Lane::in_doubt : 0),
                                       std::memory_order_relaxed);
    if (lane().released.compare_exchange_strong(top, ticket + 1)) break;
  }
  if (take_request(lane().wants_release)) post(socket(), {.kind = Notice::Kind::look});
}

void Incoming::take_back(Block& block) noexcept {
  if (const auto ticket = static_cast<Loan&>(block).ticket) give_back(*ticket, block.is_lost);
  const void* data = block.data;
  loans_.erase(data);
  if (inbox_ == nullptr && loans_.empty()) retire();
}

void Incoming::welcome(const Letter& hello) {
  if (hello.notice.kind != Notice::Kind::hello) fail_damaged("it did not begin with a greeting");
  lane_ = std::make_shared<const Mapping>(hello.attached, 0, sizeof(Lane));
  sender_ = hello.notice.id;
  ask_for_message();
  const Notice notice{.kind = Notice::Kind::welcome, .id = own_token()};
  // If that cannot be said now, the sender will connect again.
  if (post(socket(), notice, inbox_->bell_file()) == Outcome::not_now) {
    sender_.reset();
    close_socket();
  }
}

void Incoming::map(const Letter& letter) {
  const Notice& notice = letter.notice;
  if (segments_.size() == most_segments || notice.bytes > most_mapped_bytes - mapped_bytes_) {
    fail_unsupported("its shared memory is past the limit of ", most_mapped_bytes >> 30, " GiB in ",
                     most_segments, " segments");
  }
  if (segments_.contains(notice.id)) fail_damaged("it announces the segment ", notice.id, " twice");
  *spare_ = Mapping(letter.attached, notice.offset, notice.bytes);
  segments_.emplace(notice.id, std::move(spare_));
  mapped_bytes_ += notice.bytes;
}

Outcome Incoming::read_notice() {
  if (!spare_) spare_ = std::make_shared<Mapping>();
  if (segments_.size() >= segments_.max_load()) segments_.reserve(2 * segments_.size() + 1);
  Letter letter;
  const Outcome outcome = peek(socket(), letter);
  if (outcome != Outcome::done) return outcome;
  if (!has_left_) act_on(letter);
  discard(socket());
  return outcome;
}

void Incoming::act_on(const Letter& letter) {
  const Notice& notice = letter.notice;
  if (!sender_) {
    welcome(letter);
  } else if (notice.kind == Notice::Kind::map) {
    map(letter);
  } else if (notice.kind == Notice::Kind::unmap && segments_.contains(notice.id)) {
    mapped_bytes_ -= segments_.at(notice.id)->bytes();
    segments_.erase(notice.id);
  } else if (notice.kind != Notice::Kind::look) {
    fail_damaged("it sent a notice of kind ", static_cast<std::uint32_t>(notice.kind), " about ",
                 notice.id, ", which makes no sense");
  }
}

// One notice at a time, so that no sender can keep the others waiting.
void Incoming::on_readable() {
  try {
    if (read_notice() == Outcome::hung_up) close_socket();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::system) return drop(error.what());
    // The lack is this process's own, and may pass. The notice waits in the socket.
    if (has_left_) return discard(socket());
    pause_watching(true);
  }
  settle();
}

void Incoming::drop(std::string_view error) {
  if (!has_left_) {
    departure_.error = error;
    departure_.cause = Departure::Cause::dropped;
  }
  post(socket(), {.kind = Notice::Kind::refusal}, -1, error.substr(0, sizeof(Letter::room)));
  close_socket();
  seal();
  head_ = tail_;
  is_leaving_ = true;
  settle();
}

void Incoming::seal() noexcept {
  if (!sender_) close_socket();
  if (lane_ && !std::exchange(is_sealed_, true)) {
    head_ = lane().head.fetch_or(Lane::sealed);
    post(socket(), {.kind = Notice::Kind::look});
  }
}

void Incoming::settle() noexcept {
  const bool is_outbox_gone = lane_ && lane().is_outbox_gone.load() != 0;
  if (!is_leaving_ && (is_outbox_gone || !socket().is_open())) {
    departure_.cause = is_outbox_gone ? Departure::Cause::closed : Departure::Cause::died;
    is_leaving_ = true;
    seal();
    // It may have died between a message and the bell.
    if (inbox_ != nullptr) ring(inbox_->bell());
  }
  if (is_leaving_ && head_ == tail_ && !has_left_) {
    has_left_ = true;
    segments_.clear();
    // One that never got to be a sender is not worth a word.
    if (!sender_ && departure_.cause != Departure::Cause::dropped) {
      inbox_->remove(*this);
    } else if (inbox_ != nullptr) {
      ring(inbox_->bell());
    }
  }
  if (has_left_ && !socket().is_open()) lane_.reset();
}

void Incoming::detach() noexcept {
  inbox_ = nullptr;
  seal();
  is_leaving_ = has_left_ = true;
  segments_.clear();
  if (lane_) {
    lane().is_inbox_gone = 1;
    post(socket(), {.kind = Notice::Kind::look});
  }
  settle();
  if (loans_.empty()) retire();
}

void Incoming::on_fork() noexcept {
  inbox_ = nullptr;
  segments_.clear();
  lane_.reset();
}

bool Incoming::has_unread_from(Token sender) const noexcept {
  return sender_ == sender && !has_left_ && (lane().head.load() & ~Lane::sealed) != tail_;
}

}  // namespace hodcart::detail::ipc
