#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <hodcart/ipc.hpp>
#include <unordered_map>

#include "block.hpp"
#include "shared_memory.hpp"
#include "socket.hpp"

namespace hodcart::detail::ipc {

class Listener;

/// An inbox's end of one sender's connection. It outlives the Inbox for as long as this process
/// holds any of that sender's blocks. It believes nothing that the sender writes, and every call
/// needs the process's lock.
class Incoming final : public Endpoint, public BlockOwner {
 public:
  Incoming(Descriptor socket, int pid, Listener& inbox);

  bool has_message();
  /// A lane that had no message. It can be polled without the process's lock.
  struct QuietLane {
    [[nodiscard]] bool has_changed() const { return memory->as<Lane>().head.load() != head; }
    std::shared_ptr<const Mapping> memory;
    std::uint64_t head;
  };
  /// Nothing if no message can come.
  [[nodiscard]] std::optional<QuietLane> quiet_lane() const;
  /// Asks for the inbox's bell at the next message.
  void ask_for_message();
  /// The next message's slot, which stays the next until `finish`.
  void copy_next(Slot& copy) const;
  /// A hold on a block that this message names. Throws Error for a wrong reference, and
  /// one of the kind `system` if this process cannot map it now.
  Block& borrow(const Reference& reference);

  struct Borrowed {
    c10::Storage storage;
    std::uint32_t ticket;
  };
  /// Adopts the message's tickets. Returns false if the sender was dropped meanwhile.
  bool finish(std::span<const Borrowed> storages) noexcept;
  void drop(std::string_view error);

  /// No more can be sent.
  void seal() noexcept;
  /// Whether all that it sent has been read, and its departure is to be told.
  [[nodiscard]] bool has_left() const { return has_left_; }
  [[nodiscard]] Departure departure() const { return departure_; }
  /// The inbox will not look at it again.
  void detach() noexcept;

  /// Whether its blocks may go by reference to that process.
  [[nodiscard]] bool can_take_back(Token receiver) const {
    return sender_ == receiver && socket().is_open();
  }

  void on_readable() override;
  void on_fork() noexcept override;
  [[nodiscard]] bool has_unread_from(Token sender) const noexcept override;
  void take_back(Block& block) noexcept override;

 private:
  struct Loan : Block {
    std::shared_ptr<const Mapping> memory;
    std::optional<std::uint32_t> ticket;  // None until its first message is finished.
  };

  [[nodiscard]] Lane& lane() const { return lane_->as<Lane>(); }
  Outcome read_notice();
  void act_on(const Letter& letter);
  void welcome(const Letter& hello);
  void map(const Letter& letter);
  void give_back(std::uint32_t ticket, bool is_in_doubt) noexcept;
  void settle() noexcept;

  Listener* inbox_;  // Null once it is detached.
  Departure departure_;
  std::optional<Token> sender_;
  std::shared_ptr<const Mapping> lane_;
  std::uint64_t head_ = 0;  // As it was last seen.
  std::uint64_t tail_ = 0;
  bool is_sealed_ = false;
  bool is_leaving_ = false;
  bool has_left_ = false;

  boost::unordered_flat_map<std::uint64_t, std::shared_ptr<const Mapping>> segments_;
  std::uint64_t mapped_bytes_ = 0;
  std::shared_ptr<Mapping> spare_;  // Made before a notice is read, since that cannot be undone.
  std::unordered_map<const void*, Loan> loans_;
};

}  // namespace hodcart::detail::ipc
