#pragma once

// The kernel's shared memory, and waiting on a word of it.

#include <hodcart/detail/descriptor.hpp>
#include <hodcart/detail/signal.hpp>

#include "protocol.hpp"

namespace hodcart::detail::ipc {

/// A file in memory that has no name, and that nobody can shrink.
Descriptor new_memory_file(std::uint64_t bytes);
void grow(const Descriptor& file, std::uint64_t bytes);

class Mapping {
 public:
  Mapping() = default;
  /// Throws Error unless the range lies in such a file, where no access to it can fault.
  Mapping(const Descriptor& file, std::uint64_t offset, std::uint64_t bytes);
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  explicit operator bool() const { return data_ != nullptr; }
  [[nodiscard]] char* data() const { return static_cast<char*>(data_); }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  template <class T>
  [[nodiscard]] T& as() const {
    return *static_cast<T*>(data_);
  }
  /// Frees the pages, in every process.
  void discard() const noexcept;

 private:
  void* data_ = nullptr;
  std::uint64_t bytes_ = 0;
};

/// Copies what another process may be changing, so that only the copy is read afterwards.
void copy_out(void* to, const void* from, std::size_t bytes) noexcept;

void ring(Bell& bell) noexcept;

/// Waits until it is worth trying again, and returns false if the deadline has passed instead.
/// `ask_and_look` asks for the bell and then looks once more. Throws JobCancelled if the calling
/// job is to stop.
bool await(Bell& bell, Condition has_news, Condition ask_and_look, Instant deadline);
/// The same for what gives no signal.
bool nap(Instant deadline);

}  // namespace hodcart::detail::ipc
