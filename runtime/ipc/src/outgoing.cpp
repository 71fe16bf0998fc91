#include "outgoing.hpp"

#include <cstring>

#include "heap.hpp"
#include "incoming.hpp"

namespace hodcart::detail::ipc {
namespace {

/// A queue is also full when its messages weigh this much. None weighs more than a quarter, so that
/// both sides can work at once on messages of any size.
constexpr std::uint64_t most_weight = 256 << 20;

/// Collecting takes two cache lines from the receiver. The heap also does it before it grows.
constexpr std::uint64_t messages_per_collection = 32;

}  // namespace

Outgoing::Outgoing(Descriptor socket, std::string_view name, std::uint64_t capacity)
    : name_(name), capacity_(capacity) {
  if (!peer_of_this_user(socket))
    fail_system("another user has taken the inbox name ", quote(name));
  lane().wants_release = 1;
  set_socket(std::move(socket));
}

bool Outgoing::greet() {
  const Notice hello{.kind = Notice::Kind::hello, .id = own_token()};
  if (post(socket(), hello, lane_file_.get()) == Outcome::not_now) return false;
  lane_file_ = Descriptor();
  return true;
}

void Outgoing::check_open() const {
  if (has_failed())
    fail_system("the connection to the inbox ", quote(name_), " has failed: ", error_);
  if (is_sealed_ || has_ended()) {
    fail_system("the inbox ", quote(name_),
                " is gone: ", is_sealed_ ? "it was closed" : "its process has ended");
  }
}

bool Outgoing::has_room() {
  const auto fits = [&] {
    return head_ == tail_ || (head_ - tail_ < capacity_ &&
                              weight_ - weight_before_[tail_ % lane_slots] < most_weight);
  };
  if (fits()) return true;
  tail_ = std::clamp(lane().tail.load(), tail_, head_);
  return fits();
}

bool Outgoing::announce(const Block& block) {
  if (block.lender != nullptr) {
    if (block.lender->can_take_back(*receiver_)) return true;
    fail_unsupported(
        "a received tensor can go by reference only to the process that made it; to send it to ",
        quote(name_), ", write hodcart::copy(x)");
  }
  if (receiver_ == own_token() || announced_.contains(block.segment)) return true;
  const auto [file, offset, bytes] = place_of(block);
  if (announced_.size() == most_segments || bytes > most_mapped_bytes - announced_bytes_) {
    fail_unsupported("the inbox ", quote(name_), " cannot map more of this sender's memory than ",
                     most_mapped_bytes >> 30, " GiB, in ", most_segments, " segments");
  }
  announced_.emplace(block.segment, Announced{bytes});
  const Notice map{
      .kind = Notice::Kind::map, .id = block.segment, .offset = offset, .bytes = bytes};
  if (post(socket(), map, file) == Outcome::done) {
    announced_bytes_ += bytes;
    return true;
  }
  announced_.erase(block.segment);
  on_readable();
  check_open();
  return false;
}

void Outgoing::reserve_tickets(std::size_t count) {
  if (held_ + count > most_tickets) collect_releases();
  if (held_ + count > most_tickets) {
    fail_unsupported("the inbox ", quote(name_), " cannot hold more than ", most_tickets,
                     " of this sender's storages");
  }
  if (held_ + count > holds_.capacity()) holds_.reserve(2 * (held_ + count));
}

Reference Outgoing::lend(Encoded::Part& part) noexcept {
  if (free_ticket_ == 0) {
    holds_.emplace_back();
    free_ticket_ = holds_.size();
  }
  const std::uint32_t ticket = free_ticket_ - 1;
  free_ticket_ = holds_[ticket].message;
  ++held_;
  Block& block = *part.block.release();
  holds_[ticket] = {&block, head_};
  // A block that goes again and again takes no more memory.
  if ((std::exchange(block.sent_on, block.sent_on | own_bit_) & own_bit_) == 0)
    weight_ += part.bytes;
  const bool is_returned = block.lender != nullptr || receiver_ == own_token();
  return {ticket, is_returned, block.segment, block.offset, part.bytes};
}

Outgoing::Published Outgoing::publish(Encoded& message) {
  check_open();
  if (!has_room()) return Published::queue_is_full;
  for (const Encoded::Part& part : message.parts) {
    if (!announce(*part.block)) return Published::socket_is_full;
  }
  if (message.spill.block && !announce(*message.spill.block)) return Published::socket_is_full;
  reserve_tickets(message.parts.size() + 1);

  const std::uint64_t before = weight_before_[head_ % lane_slots] = weight_;
  Slot& slot = lane().slots[head_ % lane_slots];
  char* bytes = message.spill.block ? message.spill.block->data : message.bytes.data();
  for (std::size_t i = 0; i < message.parts.size(); ++i) {
    Encoded::set_reference(bytes, i, lend(message.parts[i]));
  }
  slot.bytes = message.bytes.size();
  if (message.spill.block) {
    const Reference spilled = lend(message.spill);
    std::memcpy(slot.data.data(), &spilled, sizeof(spilled));
  } else {
    std::memcpy(slot.data.data(), bytes, message.bytes.size());
  }
  weight_ = std::min(weight_, before + most_weight / 4);

  if (std::uint64_t expected = head_; !lane().head.compare_exchange_strong(expected, head_ + 1)) {
    is_sealed_ = true;
    release_unread(head_);
    on_readable();  // It may say why.
    check_open();
  }
  ++head_;
  if (take_request(lane().wants_message)) ring(inbox_bell_.as<Bell>());
  if (head_ % messages_per_collection == 0) collect_releases();
  return Published::yes;
}

void Outgoing::release(std::uint32_t ticket, bool is_in_doubt) noexcept {
  Block& block = *holds_[ticket].block;
  holds_[ticket] = {nullptr, std::exchange(free_ticket_, ticket + 1)};
  --held_;
  block.is_lost = block.is_lost || is_in_doubt;
  block.let_go();
}

void Outgoing::release_unread(std::uint64_t first_message) noexcept {
  for (std::uint32_t ticket = 0; ticket < holds_.size(); ++ticket) {
    const Hold& hold = holds_[ticket];
    if (hold.block != nullptr && hold.message >= first_message) release(ticket, false);
  }
}

void Outgoing::collect_releases() noexcept {
  if (!lane_ || lane().released.load() == 0) return;
  has_seen_releases_ = true;
  for (std::uint32_t next = lane().released.exchange(0); next != 0;) {
    const std::uint32_t ticket = next - 1;
    // What an inbox has muddled stays held until it hangs up.
    if (ticket >= holds_.size() || holds_[ticket].block == nullptr) return;
    const std::uint32_t entry = lane().next_released[ticket].load(std::memory_order_relaxed);
    release(ticket, (entry & Lane::in_doubt) != 0);
    next = entry & ~Lane::in_doubt;
  }
}

void Outgoing::forget_segment(std::uint64_t id) noexcept {
  const auto found = announced_.find(id);
  if (found == announced_.end()) return;
  if (post(socket(), {.kind = Notice::Kind::unmap, .id = id}) == Outcome::not_now) {
    found->second.is_forgotten = true;
    return request_tick();
  }
  announced_bytes_ -= found->second.bytes;
  announced_.erase(found);
}

void Outgoing::post_forgotten() noexcept {
  for (auto next = announced_.begin(); next != announced_.end();) {
    const auto& [id, segment] = *next++;
    if (segment.is_forgotten) forget_segment(id);
  }
}

void Outgoing::on_readable() {
  if (has_ended()) return;
  Letter letter;
  Outcome outcome = Outcome::done;
  bool has_news = false;
  try {
    while (!has_failed()) {
      outcome = peek(socket(), letter);
      if (outcome != Outcome::done) break;
      discard(socket());
      has_news = true;
      if (letter.notice.kind == Notice::Kind::welcome && !is_welcome()) {
        inbox_bell_ = Mapping(letter.attached, 0, sizeof(Bell));
        receiver_ = letter.notice.id;
      } else if (letter.notice.kind == Notice::Kind::refusal) {
        error_ = "it dropped this sender: " + printable(letter.text());
      }
    }
  } catch (const Error& error) {
    error_ = error.what();
  }
  if (!has_news && !has_failed() && outcome == Outcome::not_now) return;
  is_sealed_ = is_sealed_ || (lane().head.load() & Lane::sealed) != 0;
  if (outcome == Outcome::hung_up || has_failed()) return end();
  ring(lane().room);
  settle();
  request_tick();
}

void Outgoing::end() noexcept {
  close_socket();
  announced_.clear();
  inbox_bell_ = Mapping();
  ring(lane().room);
  settle();
}

void Outgoing::settle() noexcept {
  collect_releases();
  if (lane().is_inbox_gone.load() != 0) release_unread(lane().tail.load());
  if (has_ended() && held_ > 0) {
    bool may_come_back = false;
    for_each_endpoint([&](const Endpoint& endpoint) {
      may_come_back = may_come_back || endpoint.has_unread_from(*receiver_);
    });
    if (may_come_back) return request_tick();
    for (std::uint32_t ticket = 0; ticket < holds_.size(); ++ticket) {
      if (holds_[ticket].block != nullptr) release(ticket, true);
    }
  }
  if (!has_outbox_ && held_ == 0) retire();
}

// While tickets keep coming back, looking now and then spares the inbox a system call for each.
void Outgoing::on_tick() noexcept {
  post_forgotten();
  if (!std::exchange(has_seen_releases_, false)) lane().wants_release = 1;
  settle();
  if (lane().wants_release.load() == 0) request_tick();
}

void Outgoing::close() noexcept {
  has_outbox_ = false;
  lane().is_outbox_gone = 1;
  lane().wants_release = 1;
  if (!has_ended()) post(socket(), {.kind = Notice::Kind::look});
  settle();
}

void Outgoing::on_fork() noexcept {
  announced_.clear();
  release_unread(0);
  lane_file_ = Descriptor();
  lane_ = Mapping();
  inbox_bell_ = Mapping();
}

}  // namespace hodcart::detail::ipc
