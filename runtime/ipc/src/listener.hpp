#pragma once

#include <c10/util/SmallVector.h>

#include "incoming.hpp"

namespace hodcart::detail::ipc {

/// An inbox's name and its senders. Every call but `bell` needs the process's lock.
class Listener final : public Endpoint {
 public:
  explicit Listener(Descriptor socket) { set_socket(std::move(socket)); }

  /// All senders share it. Whether to ring it is in each one's Lane, where no other can meddle.
  [[nodiscard]] Bell& bell() const { return bell_.as<Bell>(); }
  [[nodiscard]] int bell_file() const { return bell_file_.get(); }

  /// A sender that has a message or has left. Each gets its turn.
  Incoming* next_with_news();
  void take_turn() { ++turn_; }
  using QuietLanes = c10::SmallVector<Incoming::QuietLane, 4>;
  [[nodiscard]] QuietLanes quiet_lanes() const;
  void ask_for_messages();
  void remove(Incoming& sender) noexcept;

  [[nodiscard]] bool is_closed() const { return !socket().is_open(); }
  [[nodiscard]] bool is_drained();
  void close() noexcept;
  /// The Inbox is gone.
  void destroy() noexcept;

  void on_readable() override;
  void on_fork() noexcept override;

 private:
  Descriptor bell_file_ = new_memory_file(sizeof(Bell));
  Mapping bell_{bell_file_, 0, sizeof(Bell)};
  std::vector<Incoming*> senders_;
  std::size_t turn_ = 0;
};

}  // namespace hodcart::detail::ipc
