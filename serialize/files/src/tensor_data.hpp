#pragma once

// What every format does with tensor data: read or map it, check views of it, and write it out.

#include <hodcart/detail/contents.hpp>
#include <hodcart/detail/tensor_checks.hpp>
#include <hodcart/detail/tensor_parts.hpp>

#include "io/input.hpp"
#include "scratch.hpp"

namespace hodcart::detail {

/// The alignment for a storage that tensors of any dtype may view.
inline constexpr std::size_t widest_element = 16;

/// Pickles can refer to one thing many times. This bounds what such references may expand to.
class ExpansionBudget {
 public:
  explicit ExpansionBudget(std::uint64_t input_bytes) : left_((256 << 20) + 64 * input_bytes) {}
  void charge(std::uint64_t bytes) {
    if (bytes > left_)
      fail_unsupported("its references expand to more than 256 MiB plus 64 times its size");
    left_ -= bytes;
  }

 private:
  std::uint64_t left_;
};

/// It is no Error, so that it passes through the readers.
struct SeveralDevices {};

/// Throws Error if the options ask for a device that the machine lacks.
void check_device(const LoadOptions& options);

/// One load in progress.
class Loading {
 public:
  Loading(Input& source, const LoadOptions& options, Reading reading, Scratch* scratch);

  /// The next `bytes` of the input as a CPU storage. It is mapped if that was asked for and the
  /// alignment allows; otherwise it is read, and `crc` is set if given.
  c10::Storage storage(std::uint64_t bytes, std::size_t alignment,
                       std::optional<std::uint32_t>* crc = nullptr);
  /// Moves it to the device that was asked for. Otherwise what was saved from an accelerator goes
  /// to the current one, until a second appears: it then throws SeveralDevices.
  [[nodiscard]] c10::Storage placed(c10::Storage storage, std::string_view saved_on);
  /// Tells `progress` of bytes that were read other than by `storage`.
  void report(std::uint64_t more);
  /// Whether tensors need no data.
  [[nodiscard]] bool is_unread() const {
    return is_outline || (options_.device && options_.device->is_meta());
  }

  Input& input;
  ExpansionBudget budget;
  const bool is_outline;
  /// Whether each storage goes back to the device that it was saved from, if that is present.
  bool keeps_devices = false;

 private:
  [[nodiscard]] c10::Device device_for(std::string_view saved_on);

  const LoadOptions& options_;
  Scratch* scratch_;  // Or null.
  bool is_held_;
  std::optional<c10::Device> first_saved_on_;
  std::uint64_t done_ = 0;
};

/// `count * size`. Throws Error if the count is negative or the product too large.
std::uint64_t byte_count(std::int64_t count, std::size_t size);
std::int64_t element_count(at::IntArrayRef sizes);

/// From big-endian order, in place.
void swap_bytes(const c10::Storage& storage, at::ScalarType dtype);

void for_each_chunk(const c10::Storage& storage, TakeChunk take);

}  // namespace hodcart::detail
