#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "message.hpp"
#include "shared_memory.hpp"
#include "socket.hpp"

namespace hodcart::detail::ipc {

/// A sender's end of a connection. It outlives its Outbox for as long as the receiver holds
/// anything. Every call needs the process's lock.
class Outgoing final : public Endpoint {
 public:
  Outgoing(Descriptor socket, std::string_view name, std::uint64_t capacity);

  /// It stays until `close`.
  [[nodiscard]] Lane& lane() const { return lane_.as<Lane>(); }
  [[nodiscard]] bool is_welcome() const { return receiver_.has_value(); }
  [[nodiscard]] bool has_ended() const { return !socket().is_open(); }
  [[nodiscard]] bool has_failed() const { return !error_.empty(); }
  /// Returns false if the socket has no room for that yet.
  bool greet();
  /// Throws Error unless the inbox is still there.
  void check_open() const;

  bool has_room();
  enum class Published { yes, queue_is_full, socket_is_full };
  /// Takes the message's blocks if it succeeds. Throws Error as `check_open`, past a limit, and for
  /// a third process's block.
  Published publish(Encoded& message);
  /// The Outbox is gone.
  void close() noexcept;

  void on_readable() override;
  void on_tick() noexcept override;
  void on_fork() noexcept override;
  void collect_releases() noexcept override;
  void forget_segment(std::uint64_t id) noexcept override;

 private:
  struct Hold {
    Block* block = nullptr;
    std::uint64_t message = 0;  // While it is free: the next free ticket, plus 1.
  };
  struct Announced {
    std::uint64_t bytes;
    bool is_forgotten = false;  // But the inbox has yet to be told.
  };

  bool announce(const Block& block);
  void reserve_tickets(std::size_t count);
  Reference lend(Encoded::Part& part) noexcept;
  void release(std::uint32_t ticket, bool is_in_doubt) noexcept;
  void release_unread(std::uint64_t first_message) noexcept;
  void post_forgotten() noexcept;
  void end() noexcept;
  void settle() noexcept;

  const std::string name_;
  const std::uint64_t capacity_;
  Descriptor lane_file_ = new_memory_file(sizeof(Lane));  // Until the inbox has it.
  Mapping lane_{lane_file_, 0, sizeof(Lane)};
  Mapping inbox_bell_;
  std::optional<Token> receiver_;
  std::string error_;
  bool has_outbox_ = true;
  bool is_sealed_ = false;
  bool has_seen_releases_ = false;  // Since the last tick.

  std::uint64_t head_ = 0;
  std::uint64_t tail_ = 0;  // As it was last seen.
  std::uint64_t weight_ = 0;
  static inline constinit std::atomic<unsigned> made_ = 0;
  const std::uint64_t own_bit_ = std::uint64_t{1} << made_++ % 64;  // In `Block::sent_on`.
  std::array<std::uint64_t, lane_slots> weight_before_{};

  std::vector<Hold> holds_;  // By ticket.
  std::size_t held_ = 0;
  std::uint32_t free_ticket_ = 0;  // Plus 1.
  boost::unordered_flat_map<std::uint64_t, Announced> announced_;
  std::uint64_t announced_bytes_ = 0;
};

}  // namespace hodcart::detail::ipc
