#include <fmt/format.h>

#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/locale/utf.hpp>
#include <hodcart/detail/text.hpp>

namespace hodcart::detail {
namespace {

// Controls, and the marks that reorder text on a terminal.
bool is_unprintable(char32_t point) {
  return point < 0x20 || (point >= 0x7f && point < 0xa0) || (point >= 0x2028 && point <= 0x202e) ||
         (point >= 0x2066 && point <= 0x2069);
}

}  // namespace

std::string number_text(double number) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr};
}

std::string printable(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string out;
  for (auto next = text.begin(); next != text.end();) {
    const auto first = next;
    const utf::code_point point = utf::utf_traits<char>::decode(next, text.end());
    if (point == utf::illegal || point == utf::incomplete) {
      out += fmt::format("\\x{:02x}", static_cast<unsigned char>(*first));
      next = first + 1;
    } else if (is_unprintable(point)) {
      out += fmt::format("\\u{:04x}", static_cast<unsigned>(point));
    } else {
      out.append(first, next);
    }
  }
  return out;
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 300;
  return '"' + printable(text.substr(0, longest)) + (text.size() > longest ? "...\"" : "\"");
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  return text.substr(0, text.find_last_not_of(spaces) + 1);
}

std::string lowered(std::string_view text) {
  return boost::to_lower_copy(std::string(text), std::locale::classic());
}

}  // namespace hodcart::detail
