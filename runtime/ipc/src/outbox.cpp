#include <hodcart/ipc.hpp>

#include "heap.hpp"
#include "outgoing.hpp"

namespace hodcart {

using namespace detail::ipc;

class Outbox::State {
 public:
  State(std::string_view name, const OutboxOptions& options) {
    if (options.capacity < 1 || std::cmp_greater(options.capacity, lane_slots)) {
      detail::fail("an Outbox's capacity is from 1 to ", lane_slots, ", not ", options.capacity);
    }
    const detail::Instant deadline = detail::deadline_after(options.connect_timeout);
    bool was_there = false;
    while (!try_to_connect(name, options.capacity, deadline, was_there)) {
      if (nap(deadline)) continue;
      detail::fail_not_found("the inbox ", detail::quote(name),
                             was_there ? " did not answer" : " did not appear", " within ",
                             options.connect_timeout.count(),
                             " ms; start its process as the same user, or raise connect_timeout");
    }
    const ProcessLock lock;
    count_outboxes(+1);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (maker_ != own_token()) return;
    const ProcessLock lock;
    count_outboxes(-1);
  }

  bool send(const Value& value, std::optional<Handoff> mode, detail::Instant deadline) {
    refuse_inherited(maker_, "Outbox");
    // Waiting comes before copying, so that a full queue costs no memory.
    if (!is_open_with_room() && !await_room(deadline)) return false;
    Encoded message = encode(value, mode);
    message.spill_if_long();
    for (;;) {
      const Outgoing::Published published = [&] {
        const ProcessLock lock;
        return link_->publish(message);
      }();
      if (published == Outgoing::Published::yes) return true;
      const bool has_time =
          published == Outgoing::Published::queue_is_full ? await_room(deadline) : nap(deadline);
      if (!has_time) return false;
    }
  }

 private:
  struct Close {
    void operator()(Outgoing* link) const noexcept {
      if (maker != own_token()) return;
      const ProcessLock lock;
      link->close();
    }
    Token maker;
  };

  bool try_to_connect(std::string_view name, std::int64_t capacity, detail::Instant deadline,
                      bool& was_there) {
    link_.reset();
    {
      const ProcessLock lock;
      detail::Descriptor socket = connect_to(name);
      was_there = socket.is_open();
      if (!was_there) return false;
      link_.reset(&add_endpoint<Outgoing>(std::move(socket), name, capacity));
      if (!link_->greet()) return false;
    }
    const auto has_answer = [&] {
      const ProcessLock lock;
      return link_->is_welcome() || link_->has_ended();
    };
    // An inbox that is there gets time to answer, even from a sender that would not wait for one.
    deadline = std::max(deadline, detail::deadline_after(std::chrono::seconds(2)));
    while (!has_answer() && await(link_->lane().room, has_answer, has_answer, deadline)) {
    }
    const ProcessLock lock;
    if (link_->has_failed()) link_->check_open();
    return link_->is_welcome();
  }

  // The watching thread may not have run since the inbox died. A steady stream leaves it to that
  // thread, but no process can be killed and waited for between two of its messages.
  bool is_open_with_room() {
    constexpr std::chrono::microseconds steady_gap(100);
    const detail::Instant now = std::chrono::steady_clock::now();
    const ProcessLock lock;
    if (now - std::exchange(last_send_, now) > steady_gap) link_->on_readable();
    link_->check_open();
    return link_->has_room();
  }

  bool await_room(detail::Instant deadline) {
    Lane& lane = link_->lane();
    const auto look = [&](bool asks) {
      const ProcessLock lock;
      if (asks) lane.wants_room = 1;
      link_->check_open();
      return link_->has_room();
    };
    // Polling these takes no lock. The end of the connection rings the bell.
    const auto progress = [&] { return std::pair(lane.tail.load(), lane.room.load()); };
    for (auto seen = progress(); !look(false); seen = progress()) {
      if (!await(
              lane.room, [&] { return progress() != seen; }, [&] { return look(true); },
              deadline)) {
        return false;
      }
    }
    return true;
  }

  const Token maker_ = own_token();
  std::unique_ptr<Outgoing, Close> link_{nullptr, Close{maker_}};
  detail::Instant last_send_{};  // Under the process's lock.
};

Outbox::Outbox(std::string_view name, const OutboxOptions& options)
    : state_(std::make_unique<State>(name, options)) {}
Outbox::Outbox(Outbox&&) noexcept = default;
Outbox& Outbox::operator=(Outbox&&) noexcept = default;
Outbox::~Outbox() = default;

bool Outbox::send_until(const Value& value, std::optional<Handoff> mode,
                        detail::Instant deadline) const {
  if (!state_) detail::fail("this Outbox was moved from");
  return state_->send(value, mode, deadline);
}

}  // namespace hodcart
