#pragma once

#include <cstdint>
#include <utility>

namespace hodcart::detail {

/// Bytes that can grow. Large ones are pages of their own, which go back to the system at once:
/// `malloc` would keep an evicted block's in the arena of the thread that decoded it.
class BlockMemory {
 public:
  BlockMemory() = default;
  BlockMemory(BlockMemory&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)),
        size_(std::exchange(other.size_, 0)),
        capacity_(std::exchange(other.capacity_, 0)) {}
  ~BlockMemory();

  [[nodiscard]] char* data() const { return data_; }
  [[nodiscard]] std::int64_t size() const { return size_; }
  /// Adds bytes that hold anything, and gives the first. It may move the others.
  char* extend(std::int64_t bytes) {
    if (bytes > capacity_ - size_) grow(size_ + bytes);
    return data_ + std::exchange(size_, size_ + bytes);
  }

 private:
  void grow(std::int64_t needed);

  char* data_ = nullptr;
  std::int64_t size_ = 0;
  std::int64_t capacity_ = 0;
};

}  // namespace hodcart::detail
