#pragma once

// Open files, for the libraries that read or write them.

#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <hodcart/detail/text.hpp>
#include <utility>

namespace hodcart::detail {

/// Throws Error with `what` and the reason in errno, which also gives its kind.
[[noreturn]] void fail_with_errno(std::string_view what);
ErrorKind kind_of_errno(int error);

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  [[nodiscard]] bool is_open() const { return number_ >= 0; }
  [[nodiscard]] int get() const { return number_; }
  [[nodiscard]] int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

/// Throws Error for a NUL, at which the system would cut the path short.
void check_path(const std::filesystem::path& path);

/// The most bytes that `ulimit -f` lets a file have. The system kills a process that goes past it.
std::uint64_t file_size_limit();
/// Throws Error with `what`, if a file of that size would be past `limit`.
void check_file_size(std::uint64_t bytes, std::uint64_t limit, std::string_view what);

/// These throw Error, without the path.
void read_exactly(const Descriptor& file, std::uint64_t offset, char* into, std::size_t bytes);
void write_exactly(const Descriptor& file, std::uint64_t offset, std::string_view bytes);

}  // namespace hodcart::detail
