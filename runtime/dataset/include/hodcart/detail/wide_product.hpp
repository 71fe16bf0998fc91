#pragma once

#include <cstdint>

namespace hodcart::detail {

/// The upper half of a 128-bit product. For random `bits`, it is a random number below `range`.
inline std::uint64_t high_product(std::uint64_t bits, std::uint64_t range) {
  return static_cast<std::uint64_t>(static_cast<__uint128_t>(bits) * range >> 64);
}

}  // namespace hodcart::detail
