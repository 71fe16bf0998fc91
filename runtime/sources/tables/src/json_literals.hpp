#pragma once

// Arrow's JSON reader does not tell how a number was spelt: it reads a long whole number, and NaN,
// as it reads a fraction.

#include <c10/util/FunctionRef.h>

#include <optional>
#include <string>

namespace hodcart::detail {

/// A number, NaN or an infinity.
struct JsonLiteral {
  [[nodiscard]] bool is_finite() const {
    return text != "NaN" && text != "Infinity" && text != "-Infinity";
  }
  /// Whether it is a whole number that neither int64 nor uint64 holds.
  [[nodiscard]] bool is_huge() const;

  std::string_view text;
  const std::string& column;  // The keys that lead to it, joined by dots.
  std::int64_t line;          // Counted from 0.
};

/// Finds those in some JSON Lines. It checks nothing, since Arrow reads the same text.
void for_each_literal(std::string_view text, c10::function_ref<void(const JsonLiteral&)> take);

/// The text, with each literal for which `spell` gives another spelling replaced by that.
std::string with_literals(std::string text,
                          c10::function_ref<std::optional<std::string>(const JsonLiteral&)> spell);

}  // namespace hodcart::detail
