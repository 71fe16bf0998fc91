#pragma once

#include <algorithm>
#include <cstring>
#include <hodcart/detail/descriptor.hpp>
#include <hodcart/files.hpp>

namespace hodcart::detail {

/// Bytes on their way to a file, or collected in a string. A failed write throws Error.
class Output {
 public:
  Output() = default;
  /// A file of -1 is none.
  Output(int file, Progress progress) : file_(file), progress_(std::move(progress)) {}

  [[nodiscard]] std::uint64_t position() const { return flushed_ + used_; }

  void write(std::string_view bytes) {
    if (bytes.size() >= buffer_.size() - used_) [[unlikely]] {
      return write_past_buffer(bytes);
    }
    std::ranges::copy(bytes, buffer_.data() + used_);
    used_ += bytes.size();
  }
  /// In little-endian order.
  template <class... Numbers>
  void numbers(Numbers... values) {
    std::array<char, (sizeof(Numbers) + ...)> aside;
    const bool fits = aside.size() < buffer_.size() - used_;
    char* next = fits ? buffer_.data() + used_ : aside.data();
    ((std::memcpy(next, &values, sizeof(values)), next += sizeof(values)), ...);
    if (!fits) return write_past_buffer({aside.data(), aside.size()});
    used_ += aside.size();
  }
  /// Replaces bytes that were written in one call.
  void patch(std::uint64_t position, std::string_view bytes);

  /// About how much there will be in all.
  void expect(std::uint64_t bytes) {
    expected_ = bytes;
    if (file_ < 0) buffer_.reserve(bytes + 2 * spare_bytes);
  }
  void flush();
  /// All that was written, if there is no file.
  [[nodiscard]] std::string release();

 private:
  static constexpr std::size_t buffer_bytes = 256 << 10;
  static constexpr std::size_t spare_bytes = 4 << 10;

  void write_past_buffer(std::string_view bytes);
  void append_to_file(std::string_view bytes);
  void write_at(std::uint64_t position, std::string_view bytes) const;

  int file_ = -1;
  std::uint64_t size_limit_ = file_ < 0 ? 0 : file_size_limit();
  Progress progress_;
  std::string buffer_;
  std::size_t used_ = 0;  // Of the buffer. Appending to a string would be a call for each number.
  std::uint64_t flushed_ = 0;
  std::uint64_t on_its_way_to_disk_ = 0;
  std::uint64_t expected_ = 0;
};

}  // namespace hodcart::detail
