#pragma once

// Text for error messages, and numbers to and from text.

#include <charconv>
#include <hodcart/error.hpp>
#include <optional>
#include <sstream>

namespace hodcart::detail {

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  text.exceptions(std::ios::badbit);  // Or a lack of memory would cut the text short in silence.
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return std::move(text).str();
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw Error(concat(parts...));
}

/// Nothing, unless the whole text is one number that fits the type.
template <class Number>
std::optional<Number> parsed_as(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

/// The shortest text that reads back as the same number.
std::string number_text(double number);
/// The text with control characters and bytes that are not UTF-8 escaped, safe for a terminal.
std::string printable(std::string_view text);
/// The same in double quotes, cut short if it is very long.
std::string quote(std::string_view text);

}  // namespace hodcart::detail
