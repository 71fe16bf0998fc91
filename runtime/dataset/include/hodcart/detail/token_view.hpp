#pragma once

#include <c10/core/ScalarType.h>

#include <cstring>
#include <hodcart/detail/describe.hpp>

namespace hodcart::detail {

/// Element `index` of an array that may not be aligned.
template <class T>
T load_at(const void* first, std::int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(first) + index * sizeof(T), sizeof(T));
  return value;
}

/// Calls `use` with a value of that type.
template <class Use>
[[gnu::always_inline]] inline auto with_token_type(at::ScalarType dtype, Use use) {
  switch (dtype) {
    case at::kByte:
      return use(std::uint8_t{});
    case at::kChar:
      return use(std::int8_t{});
    case at::kUInt16:
      return use(std::uint16_t{});
    case at::kShort:
      return use(std::int16_t{});
    case at::kUInt32:
      return use(std::uint32_t{});
    case at::kInt:
      return use(std::int32_t{});
    case at::kUInt64:
    case at::kLong:
      return use(std::int64_t{});
    default:
      fail("tokens are whole numbers, not ", dtype_name(dtype));
  }
}

/// Whole numbers of any width, which may not be aligned.
struct TokenView {
  [[nodiscard]] TokenView from(std::int64_t index) const {
    return {static_cast<const char*>(first) + index * c10::elementSize(dtype), dtype};
  }

  void widen(std::int64_t count, std::int64_t* __restrict out) const {
    with_token_type(dtype, [&]<class T>(T /*type*/) {
      const void* __restrict in = first;
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 tokens are numbers.
      for (std::int64_t i = 0; i < count; ++i) out[i] = load_at<T>(in, i);
    });
  }

  /// The index of the first `token`, or `count`.
  [[nodiscard]] std::int64_t find(std::int64_t token, std::int64_t count) const {
    return with_token_type(dtype, [&]<class T>(T /*type*/) {
      constexpr std::int64_t stretch = 32;  // A loop of known length is vectorised.
      const auto wanted = static_cast<T>(token);
      std::int64_t start = 0;
      for (; start + stretch <= count; start += stretch) {
        T hits = 0;
        for (std::int64_t i = 0; i < stretch; ++i)
          hits += load_at<T>(first, start + i) == wanted ? 1 : 0;
        if (hits != 0) break;
      }
      while (start < count && load_at<T>(first, start) != wanted) ++start;
      return start;
    });
  }

  const void* first = nullptr;
  at::ScalarType dtype = at::kByte;
};

}  // namespace hodcart::detail
