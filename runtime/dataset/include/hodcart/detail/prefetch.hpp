#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace hodcart::detail {

/// A gather asks for a row this long before it copies it.
inline constexpr std::size_t rows_prefetched_ahead = 16;

/// Asks for the start of a run of bytes, from which the processor follows on its own. It goes to
/// the second-level cache, which keeps far more misses in flight than the first.
inline void prefetch_run(const void* row, std::int64_t bytes) {
  constexpr std::int64_t line = 64;
  constexpr int second_level = 2;
  const auto* first = static_cast<const char*>(row);
  const std::int64_t last = std::min(bytes, 16 * line) - 1;
  for (std::int64_t at = 0; at < last; at += line) __builtin_prefetch(first + at, 0, second_level);
  __builtin_prefetch(first + last, 0, second_level);
}

}  // namespace hodcart::detail
