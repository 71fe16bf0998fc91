#include <cstdio>
#include <hodcart/ipc.hpp>

#include "listener.hpp"
#include "message.hpp"

namespace hodcart {

using namespace detail::ipc;

class Inbox::State {
 public:
  State(std::string_view name, InboxOptions options) : name_(name), options_(std::move(options)) {
    // The name's last owner may be ending, or its child may be about to close its copy.
    const detail::Instant deadline = detail::deadline_after(std::chrono::milliseconds(500));
    while (!try_to_listen()) {
      if (!nap(deadline)) {
        detail::fail("the inbox name ", detail::quote(name),
                     " is taken; close the other inbox, or choose another name");
      }
    }
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (maker_ != own_token()) return;
    const ProcessLock lock;
    listener_->destroy();
  }

  Listener& listener() {
    refuse_inherited(maker_, "Inbox");
    return *listener_;
  }

  std::optional<Value> receive(detail::Instant deadline) {
    for (;;) {
      Listener& senders = listener();
      News news = take_news(senders);
      if (news.message || news.is_drained) return std::move(news.message);
      if (news.departure) {
        tell(*news.departure);
        continue;
      }
      // A departure, a close and a new sender's first message all ring the bell.
      const auto has_changed = [&] {
        return senders.bell().load() != news.rings ||
               std::ranges::any_of(news.quiet_lanes, &Incoming::QuietLane::has_changed);
      };
      const auto ask_and_look = [&] {
        news.quiet_lanes.clear();
        const ProcessLock lock;
        senders.ask_for_messages();
        return senders.next_with_news() != nullptr || senders.is_closed();
      };
      if (!await(senders.bell(), has_changed, ask_and_look, deadline)) return std::nullopt;
    }
  }

 private:
  struct News {
    std::optional<Value> message{};
    std::optional<Departure> departure{};
    bool is_drained = false;
    // If there is none of those, these are what to watch.
    std::uint32_t rings = 0;
    Listener::QuietLanes quiet_lanes{};
  };

  bool try_to_listen() {
    const ProcessLock lock;
    detail::Descriptor socket = listen_as(name_);
    if (socket.is_open()) listener_ = &add_endpoint<Listener>(std::move(socket));
    return listener_ != nullptr;
  }

  News take_news(Listener& senders) {
    const detail::Lock reading(reading_);
    for (;;) {
      Incoming* sender = nullptr;
      Slot slot;
      {
        const ProcessLock lock;
        const std::uint32_t rings = senders.bell().load();
        sender = senders.next_with_news();
        if (sender == nullptr) {
          return {.is_drained = senders.is_closed(),
                  .rings = rings,
                  .quiet_lanes = senders.quiet_lanes()};
        }
        if (sender->has_left()) {
          News news{.departure = sender->departure()};
          senders.remove(*sender);
          return news;
        }
        senders.take_turn();
        sender->copy_next(slot);
      }
      std::string error;
      try {
        if (std::optional<Value> message = read(*sender, slot))
          return {.message = std::move(message)};
        continue;
      } catch (const Error& wrong) {
        // The sender has then done no wrong, and its message is still the next.
        if (wrong.kind() == ErrorKind::system) throw;
        error = wrong.what();
      }
      const ProcessLock lock;
      sender->drop(error);
    }
  }

  // If memory runs out, no ticket has been adopted, and the message is still the next.
  static std::optional<Value> read(Incoming& sender, const Slot& slot) {
    c10::SmallVector<Incoming::Borrowed, 4> borrowed;
    const auto borrow = [&](const Reference& reference) {
      const auto find = [&]() -> Block& { return sender.borrow(reference); };
      borrowed.push_back({storage_over(find, reference.bytes), reference.ticket});
      return borrowed.back().storage;
    };
    Value value = decode(slot, borrow);
    const ProcessLock lock;
    if (!sender.finish(borrowed)) return std::nullopt;
    return value;
  }

  void tell(const Departure& departure) const {
    if (options_.on_leave) return options_.on_leave(departure);
    if (departure.cause != Departure::Cause::dropped) return;
    detail::log_line("the inbox ", detail::quote(name_), " dropped process ", departure.pid, ": ",
                     departure.error);
  }

  const std::string name_;
  const InboxOptions options_;
  const Token maker_ = own_token();
  Listener* listener_ = nullptr;
  detail::Mutex reading_;  // From a slot's copy to its finish. It comes before the process's lock.
};

Inbox::Inbox(std::string_view name, InboxOptions options)
    : state_(std::make_unique<State>(name, std::move(options))) {}
Inbox::Inbox(Inbox&&) noexcept = default;
Inbox& Inbox::operator=(Inbox&&) noexcept = default;
Inbox::~Inbox() = default;

Inbox::State& Inbox::state() const {
  if (!state_) detail::fail("this Inbox was moved from");
  return *state_;
}

std::optional<Value> Inbox::receive_until(detail::Instant deadline) const {
  return state().receive(deadline);
}

void Inbox::close() const {
  Listener& listener = state().listener();
  const ProcessLock lock;
  listener.close();
}

bool Inbox::drained() const {
  Listener& listener = state().listener();
  const ProcessLock lock;
  return listener.is_drained();
}

}  // namespace hodcart
