#pragma once

#include <hodcart/detail/tensor_parts.hpp>

namespace hodcart::detail {

/// Memory for the tensors of one file after another. The heap would not do: it seldom reuses an
/// aligned block for the next of that size, and so grows by a file each time.
class Scratch {
 public:
  explicit Scratch(std::uint64_t bytes) : bytes_(bytes) {}
  explicit Scratch(const c10::Storage& memory)
      : bytes_(memory.nbytes()), memory_(std::make_shared<c10::Storage>(memory)) {}

  /// What does not fit comes from the heap. It starts over once all that it gave has been freed.
  c10::Storage take(std::uint64_t bytes) {
    constexpr std::uint64_t alignment = 64;
    if (!memory_) memory_ = std::make_shared<c10::Storage>(allocate_storage(bytes_));
    if (memory_.use_count() == 1) used_ = 0;
    if (bytes == 0 || used_ + bytes > bytes_) return allocate_storage(bytes);
    char* first = static_cast<char*>(memory_->mutable_data()) + used_;
    used_ += bytes + -bytes % alignment;
    return borrowed_storage(first, bytes, memory_);
  }

 private:
  std::uint64_t bytes_;
  std::uint64_t used_ = 0;
  std::shared_ptr<c10::Storage> memory_;
};

}  // namespace hodcart::detail
