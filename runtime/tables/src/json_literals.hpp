#pragma once

// Arrow's JSON reader does not tell how a number was spelt: it reads a long whole number, and NaN,
// as it reads a fraction.

#include <c10/util/FunctionRef.h>

#include <string>

namespace hodcart::detail {

/// A number, NaN or an infinity.
struct JsonLiteral {
  std::string_view text;
  const std::string& column;  // The keys that lead to it, joined by dots.
  std::int64_t line;          // Counted from 0.
};

/// Finds those in some JSON Lines. It checks nothing, since Arrow reads the same text.
void for_each_literal(std::string_view text, c10::function_ref<void(const JsonLiteral&)> take);

}  // namespace hodcart::detail
