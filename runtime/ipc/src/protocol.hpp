#pragma once

// All that two processes say to each other. A sender has a socket to its inbox, which carries
// Notices and descriptors and tells of a death, and a Lane in shared memory, which carries the
// rest.
//
// The rules for references, which tests/model/references.pml checks:
// 1. Only a block's maker counts its holds, and only the maker reuses it.
// 2. Each reference in a message is a hold, with a ticket that the receiver gives back once.
// 3. A hold that ends in doubt, by a hang-up or across a fork, leaves its block *lost*: it is never
//    used again, and the kernel frees it with its last mapping.
// 4. A reference that goes back to its maker is such a hold too, so the loan that it stands on
//    lasts until the maker has read it. If the borrower hangs up first, its holds wait for that.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace hodcart::detail::ipc {

/// The first word of every Notice, in every version.
inline constexpr std::uint32_t protocol_version = 0x686f6401;

/// Names a process. Unlike a pid it is never used again, and is the same in every namespace.
using Token = std::uint64_t;

inline constexpr std::size_t block_alignment = 64;
inline constexpr std::uint64_t lane_slots = 1024;
/// Of a message, apart from its tensors' data.
inline constexpr std::uint64_t most_message_bytes = std::uint64_t{1} << 30;
// These three are for one sender at one inbox.
inline constexpr std::uint32_t most_tickets = 1 << 22;
inline constexpr std::size_t most_segments = 1 << 14;
inline constexpr std::uint64_t most_mapped_bytes = std::uint64_t{1} << 40;

struct Notice {
  enum class Kind : std::uint32_t {
    hello,    // From a sender: `id` is its Token, and its Lane is attached.
    welcome,  // From an inbox: `id` is its Token, and its Bell is attached.
    refusal,  // From an inbox, with the reason as text after the Notice.
    map,      // The segment `id` is `bytes` at `offset` in the attached file.
    unmap,    // No message will name the segment `id` again.
    look,     // Something has changed in the Lane.
  };

  std::uint32_t version = protocol_version;
  Kind kind = Kind::look;
  std::uint64_t id = 0;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

/// One storage of a message.
struct Reference {
  std::uint32_t ticket = 0;
  std::uint32_t is_returned = 0;  // The segment is the receiver's own.
  std::uint64_t segment = 0;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

struct alignas(64) Slot {
  std::uint64_t bytes;
  /// The message or, if that is longer, a Reference to it.
  std::array<char, 504> data;
};

/// A futex, which counts its rings.
using Bell = std::atomic<std::uint32_t>;

/// It starts as zeros. Each flag that asks for a signal is set before a last look for news, and is
/// read after the news is written, all in sequentially consistent order.
struct Lane {
  /// Set in `head` by the inbox. One word decides whether a message came before the close.
  static constexpr std::uint64_t sealed = std::uint64_t{1} << 63;
  /// Set in an entry of `next_released` if a child of the receiver may still hold the block.
  static constexpr std::uint32_t in_doubt = std::uint32_t{1} << 31;

  alignas(128) std::atomic<std::uint64_t> head;  // Messages that are whole.
  alignas(128) std::atomic<std::uint64_t> tail;  // Messages that were received.
  /// The top of a stack of tickets that were given back, each as its number plus 1.
  alignas(128) std::atomic<std::uint32_t> released;

  alignas(128) std::atomic<std::uint32_t> wants_message;  // Asks for the inbox's Bell.
  std::atomic<std::uint32_t> wants_room;                  // Asks for `room`.
  std::atomic<std::uint32_t> wants_release;               // Asks for a `look`.
  std::atomic<std::uint32_t> is_outbox_gone;
  std::atomic<std::uint32_t> is_inbox_gone;
  Bell room;

  alignas(128) std::array<Slot, lane_slots> slots;
  /// With a word for each ticket, giving one back never waits. Only those in use take memory.
  std::array<std::atomic<std::uint32_t>, most_tickets> next_released;
};

static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

/// Whether the other side had asked for a signal, which is now due.
inline bool take_request(std::atomic<std::uint32_t>& flag) {
  return flag.load() != 0 && flag.exchange(0) != 0;
}

}  // namespace hodcart::detail::ipc
