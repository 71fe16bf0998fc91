#pragma once

#include <c10/core/Storage.h>

#include <memory>

namespace hodcart::detail {

/// Batch memory for one field. A buffer comes back when the last storage over it is destroyed, so
/// no tensor, view or autograd graph can still see it. Any thread may use the pool. It has no lock,
/// so a batch can also be dropped in the child of a fork.
class BufferPool {
 public:
  /// With an allocator it keeps nothing, since that alone knows who else still holds its memory.
  explicit BufferPool(std::size_t most_kept, c10::Allocator* allocator = nullptr);

  /// A storage of exactly `bytes`, in a buffer of exactly `room`, which is no less.
  [[nodiscard]] c10::Storage take(std::size_t bytes, std::size_t room) const;

 private:
  class FreeBuffers;
  struct Buffer;

  std::shared_ptr<FreeBuffers> free_;
  c10::Allocator* allocator_;
};

}  // namespace hodcart::detail
