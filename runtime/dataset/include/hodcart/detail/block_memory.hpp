#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

namespace hodcart::detail {

/// Bytes that can grow. Large ones are pages of their own, which go back to the system at once:
/// `malloc` would keep an evicted block's in the arena of the thread that decoded it.
class BlockMemory {
 public:
  BlockMemory() = default;
  /// A view of bytes that another keeps. It is only to be read.
  explicit BlockMemory(std::string_view borrowed)
      : data_(const_cast<char*>(borrowed.data())), size_(std::ssize(borrowed)) {}
  BlockMemory(BlockMemory&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)),
        size_(std::exchange(other.size_, 0)),
        capacity_(std::exchange(other.capacity_, 0)) {}
  BlockMemory& operator=(BlockMemory&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }
  ~BlockMemory();

  [[nodiscard]] char* data() const { return data_; }
  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] std::string_view bytes() const { return {data_, static_cast<std::size_t>(size_)}; }
  [[nodiscard]] bool is_borrowed() const { return capacity_ < size_; }
  void reserve(std::int64_t bytes) {
    if (bytes > capacity_) grow(bytes);
  }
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
