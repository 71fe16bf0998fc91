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
[[noreturn, gnu::cold, gnu::noinline]] void fail_as(ErrorKind kind, const Parts&... parts) {
  throw Error(concat(parts...), kind);
}

// One function for each kind. Plain `fail` is for a wrong argument.
template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  fail_as(ErrorKind::argument, parts...);
}
template <class... Parts>
[[noreturn]] void fail_not_found(const Parts&... parts) {
  fail_as(ErrorKind::not_found, parts...);
}
template <class... Parts>
[[noreturn]] void fail_unsupported(const Parts&... parts) {
  fail_as(ErrorKind::unsupported, parts...);
}
template <class... Parts>
[[noreturn]] void fail_damaged(const Parts&... parts) {
  fail_as(ErrorKind::damaged, parts...);
}
template <class... Parts>
[[noreturn]] void fail_changed(const Parts&... parts) {
  fail_as(ErrorKind::changed, parts...);
}
template <class... Parts>
[[noreturn]] void fail_system(const Parts&... parts) {
  fail_as(ErrorKind::system, parts...);
}

void write_to_log(std::string_view line) noexcept;

/// Writes one line to the log. The caller has made its parts printable.
template <class... Parts>
[[gnu::cold]] void log_line(const Parts&... parts) noexcept {
  try {
    write_to_log(concat("hodcart: ", parts...));
  } catch (const std::exception&) {
    write_to_log("hodcart: there is no memory for a line of the log");
  }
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
/// The text without a byte-order mark, and without white space at its ends.
std::string_view trimmed(std::string_view text);
/// The same text with its ASCII letters in lower case.
std::string lowered(std::string_view text);

/// Returns what `action` does, and puts the name before the message of its Error. The name is
/// asked for only then, and is not repeated.
template <class Name, class Action>
auto naming(Name name, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    const std::string shown = printable(name());
    if (shown.empty() || std::string_view(error.what()).starts_with(shown + ": ")) throw;
    fail_as(error.kind(), shown, ": ", error.what());
  }
}

}  // namespace hodcart::detail
