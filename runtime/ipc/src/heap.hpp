#pragma once

// The shared memory that this process makes. Every call needs the process's lock.
//
// A segment is one mapping, cut into blocks of one size: an arena of small ones, or a single large
// one. It has a file of its own, so that the kernel frees it when its last holder ends, until that
// would take too many descriptors.

#include "block.hpp"

namespace hodcart::detail::ipc {

/// With one hold. Throws Error if the machine could never have so much.
Block& allocate(std::uint64_t bytes);

/// Another hold on a block that has come back. Throws Error unless it is in use, and so large.
Block& hold_own(const Reference& reference);

/// What another process needs in order to map a block's segment.
struct SegmentPlace {
  int file;
  std::uint64_t offset;
  std::uint64_t bytes;
};
SegmentPlace place_of(const Block& own);

/// While any Outbox is open, a segment that falls idle is kept for a few ticks, since new pages
/// cost many times a copy.
void count_outboxes(int change) noexcept;
void trim_heap() noexcept;

/// In the child of a fork: keeps the blocks that are held, and will make no others beside them.
void disown_heap() noexcept;

}  // namespace hodcart::detail::ipc
