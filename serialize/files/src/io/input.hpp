#pragma once

#include <bit>
#include <cstring>
#include <hodcart/files.hpp>

#include <hodcart/detail/file_system.hpp>

namespace hodcart::detail {

static_assert(std::endian::native == std::endian::little, "hodcart needs a little-endian machine");

/// A cursor over a file or over memory. Every length is checked against the size before it is
/// believed, and running out is an Error.
class Input {
 public:
  explicit Input(std::string_view bytes) : size_(bytes.size()), window_(bytes) {}
  /// `is_sparing` keeps reads small, for a caller that skips most of the file.
  Input(const std::filesystem::path& path, bool is_sparing);

  /// Makes these bytes of a file the whole input. Call it first.
  void narrow(std::uint64_t offset, std::uint64_t bytes);

  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] std::uint64_t position() const { return position_; }
  [[nodiscard]] std::uint64_t left() const { return size_ - position_; }
  [[nodiscard]] bool is_file() const { return file_ != nullptr; }

  void seek(std::uint64_t position);
  void require(std::uint64_t bytes) const {
    if (bytes > left()) cut_short(bytes);
  }
  void skip(std::uint64_t bytes) {
    require(bytes);
    position_ += bytes;
  }

  /// The next bytes. Like every view from here, it lasts until the next call.
  [[gnu::always_inline]] std::string_view take(std::uint64_t bytes) {
    std::uint64_t offset = position_ - window_start_;
    if (offset > window_.size() || bytes > window_.size() - offset) [[unlikely]] {
      fill(bytes);
      offset = 0;
    }
    position_ += bytes;
    return {window_.data() + offset, bytes};
  }
  /// Up to `bytes`, without moving on.
  std::string_view peek(std::uint64_t bytes) {
    const std::string_view next = take(std::min(bytes, left()));
    position_ -= next.size();
    return next;
  }
  /// Up to the next newline, which is passed over.
  std::string_view line();
  template <class Number>
  Number number() {
    Number value;
    std::memcpy(&value, take(sizeof(value)).data(), sizeof(value));
    return value;
  }

  void read(char* into, std::size_t bytes);
  /// From `offset` past the position, without moving on. Threads may call it together, for bytes
  /// that `require` has passed.
  void read_ahead(std::uint64_t offset, char* into, std::size_t bytes) const;
  /// The whole file, mapped privately. Null for memory.
  const std::shared_ptr<char>& mapping();
  /// Maps the file, and makes whoever opens it for writing wait until the mapping is gone, since
  /// cutting a mapped file short kills its reader. False if the system does not grant that.
  bool hold_mapped();
  /// Whether that is where the mapping has the byte at the position.
  [[nodiscard]] bool is_mapped_at(const char* address) const {
    return mapping_ && address == mapping_.get() + position_;
  }

 private:
  [[noreturn]] void cut_short(std::uint64_t needed) const;
  void fill(std::uint64_t bytes);

  std::unique_ptr<const OpenFile> file_;  // It stays readable if a save replaces its path.
  std::uint64_t start_ = 0;               // In the file.
  std::uint64_t size_ = 0;
  std::uint64_t position_ = 0;
  std::size_t least_read_ = 0;
  std::string buffer_;
  std::string_view window_;  // The bytes from window_start_ on.
  std::uint64_t window_start_ = 0;
  std::shared_ptr<char> mapping_;
};

}  // namespace hodcart::detail
