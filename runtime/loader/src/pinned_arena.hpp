#pragma once

#include <ATen/core/Tensor.h>

#include <hodcart/detail/tensor_parts.hpp>

namespace hodcart::detail {

/// Page-locked memory for those tensors of a batch whose sizes only a worker learns. Workers may
/// not call the device, so the reader allocates it beforehand, as large as earlier batches needed.
///
/// The tensors are views of one storage, since libtorch learns from a tensor's storage which block
/// a copy to the device is reading.
class PinnedArena {
 public:
  PinnedArena() = default;
  explicit PinnedArena(c10::Storage memory) : memory_(std::move(memory)) {}

  /// A contiguous tensor, or an undefined one if there is no space for it.
  at::Tensor take(at::ScalarType dtype, at::IntArrayRef sizes) {
    constexpr std::size_t alignment = 64;
    const std::size_t width = c10::elementSize(dtype);
    const std::size_t bytes = c10::multiply_integers(sizes) * width;
    const std::size_t start = used_;
    const std::size_t padded = bytes + -bytes % alignment;
    if (!memory_ || start + bytes > memory_.nbytes()) {
      lacking_ += padded;
      return {};
    }
    used_ += padded;
    at::Tensor tensor = contiguous_view_of(memory_, dtype, sizes);
    tensor.unsafeGetTensorImpl()->set_storage_offset(static_cast<std::int64_t>(start / width));
    return tensor;
  }

  /// For a caller whose tensor will be asked for again.
  void forget_refusals() { lacking_ = 0; }
  /// What it would have taken to give everything that was asked for.
  [[nodiscard]] std::size_t bytes_wanted() const { return used_ + lacking_; }

 private:
  c10::Storage memory_;
  std::size_t used_ = 0;
  std::size_t lacking_ = 0;
};

}  // namespace hodcart::detail
