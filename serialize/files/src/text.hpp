#pragma once

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <hodcart/detail/describe.hpp>

namespace hodcart::detail {

/// Python's strings may also hold lone surrogates, as undecodable file names do.
enum class Surrogates { refuse, allow };

inline bool is_utf8(std::string_view text, Surrogates surrogates = Surrogates::refuse) {
  namespace utf = boost::locale::utf;
  if (std::ranges::all_of(text, [](char byte) { return (byte & 0x80) == 0; })) return true;
  while (!text.empty()) {
    auto next = text.begin();
    const utf::code_point point = utf::utf_traits<char>::decode(next, text.end());
    const bool is_surrogate = point == utf::illegal && text[0] == '\xed' &&
                              next - text.begin() == 3 && (text[2] & 0xc0) == 0x80;
    if ((point == utf::illegal || point == utf::incomplete) &&
        !(is_surrogate && surrogates == Surrogates::allow)) {
      return false;
    }
    text.remove_prefix(next - text.begin());
  }
  return true;
}

/// Lua and Python 2 have one type for text and for binary data.
inline Value string_or_bytes(std::string_view data) {
  return is_utf8(data) ? Value(data) : Value(Bytes{std::string(data)});
}

template <class Number>
Number parse_number(std::string_view text) {
  if (const std::optional<Number> number = parsed_as<Number>(text)) return *number;
  fail_damaged("it is damaged: expected a number, but found ", quote(text.substr(0, 40)));
}

}  // namespace hodcart::detail
