#include "pickle/literals.hpp"

#include <boost/locale/encoding_utf.hpp>
#include <boost/multiprecision/cpp_int.hpp>

#include "text.hpp"

namespace hodcart::detail {

Value make_object(ObjectNode::Form form, std::string module, std::string name, Value args) {
  Value object = Object("");
  auto& node = object_node(object);
  node.form = form;
  node.module = std::move(module);
  node.name = std::move(name);
  node.args = std::move(args);
  return object;
}

Value builtin(const char* type, const Value& contents) {
  return make_object(ObjectNode::Form::call, "__builtin__", type, Tuple{contents});
}

Value from_twos_complement(std::string_view bytes) {
  const bool is_negative = !bytes.empty() && (bytes.back() & 0x80) != 0;
  std::int64_t number = is_negative ? -1 : 0;
  std::memcpy(&number, bytes.data(), std::min(bytes.size(), sizeof(number)));
  const bool fits = (number < 0) == is_negative &&
                    bytes.find_first_not_of(is_negative ? '\xff' : '\0', sizeof(number)) ==
                        std::string_view::npos;
  if (fits) return number;
  return make_object(ObjectNode::Form::big_integer, "builtins", "int",
                     Tuple{Bytes{std::string(bytes)}});
}

Value from_decimal(std::string_view text) {
  constexpr std::size_t most_digits = 4300;  // Python's own limit.
  if (text.ends_with('L')) text.remove_suffix(1);
  if (text.size() <= std::numeric_limits<std::int64_t>::digits10) {
    return parse_number<std::int64_t>(text);
  }
  const std::string_view digits = text.substr(text.starts_with('-') ? 1 : 0);
  if (digits.size() > most_digits || digits.starts_with('0') ||
      digits.find_first_not_of("0123456789") != std::string_view::npos) {
    damaged(quote(text), " is not an integer of up to ", most_digits, " digits");
  }
  std::string bytes;
  boost::multiprecision::cpp_int number{std::string(text)};
  for (; number != 0 && number != -1; number >>= 8) {
    bytes += static_cast<char>(static_cast<unsigned>(number & 0xff));
  }
  return from_twos_complement(bytes + (number == 0 ? '\0' : '\xff'));
}

Value from_latin1_text(const std::string& text) {
  std::string bytes;
  if (!is_utf8(text)) damaged("text that stands for bytes is not UTF-8");
  for (const char32_t point : boost::locale::conv::utf_to_utf<char32_t>(text)) {
    if (point > 0xff) damaged("text that stands for bytes is not Latin-1");
    bytes += static_cast<char>(point);
  }
  return Bytes{std::move(bytes)};
}

}  // namespace hodcart::detail
