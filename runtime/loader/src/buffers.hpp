#pragma once

#include <c10/core/Storage.h>

#include <memory>

namespace hodcart::detail {

/// Batch memory for one field. A buffer comes back when the last storage over it is destroyed, so
/// no tensor, view or autograd graph can still see it. Any thread may use the pool. It has no lock,
/// so a batch can also be dropped in the child of a fork.
class BufferPool {
 public:
  explicit BufferPool(std::size_t most_kept);

  /// A storage of exactly `bytes`, in a buffer of exactly `room`, which is no less.
  [[nodiscard]] c10::Storage take(std::size_t bytes, std::size_t room) const;

 private:
  class FreeBuffers;
  struct Buffer;

  std::shared_ptr<FreeBuffers> free_;
};

}  // namespace hodcart::detail
