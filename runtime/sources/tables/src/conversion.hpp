#pragma once

#include "column_values.hpp"

namespace hodcart::detail {

struct NumberRun {
  const char* data;
  at::ScalarType dtype;
  std::int64_t size;
};

/// Writes the numbers in another dtype, and returns the indices of those that it cannot hold.
/// Unless it `may_round`, those include the whole numbers that are too long for float64.
std::vector<std::int64_t> convert_numbers(const NumberRun& numbers, at::ScalarType dtype,
                                          bool may_round, char* out);

/// Sets the flag of each NaN. `flags` stays empty if there is none.
void flag_nans(const NumberRun& numbers, NullFlags& flags);

/// Calls `use` with a value of the unsigned type that has that many bytes.
template <class Use>
void with_width(std::size_t width, Use use) {
  if (width == 1) return use(std::uint8_t{});
  if (width == 2) return use(std::uint16_t{});
  if (width == 4) return use(std::uint32_t{});
  use(std::uint64_t{});
}

}  // namespace hodcart::detail
