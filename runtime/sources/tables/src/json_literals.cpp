#include "json_literals.hpp"

#include <hodcart/detail/text.hpp>
#include <nlohmann/json.hpp>

namespace hodcart::detail {
namespace {

/// The place just after the string whose opening quote is at `start`.
std::size_t end_of_string(std::string_view text, std::size_t start) {
  for (std::size_t end = text.find('"', start + 1); end != std::string_view::npos;
       end = text.find('"', end + 1)) {
    const std::size_t backslashes = end - 1 - text.find_last_not_of('\\', end - 1);
    if (backslashes % 2 == 0) return end + 1;
  }
  return text.size();
}

void append_key(std::string& column, std::string_view quoted) {
  if (quoted.find('\\') == std::string_view::npos) {
    if (quoted.size() >= 2) column += quoted.substr(1, quoted.size() - 2);
    return;
  }
  const auto key = nlohmann::json::parse(quoted, nullptr, /*allow_exceptions=*/false);
  if (key.is_string()) column += key.get_ref<const std::string&>();
}

bool ends_literal(char letter) {
  return letter == ',' || letter == ']' || letter == '}' ||
         static_cast<unsigned char>(letter) <= ' ';
}

}  // namespace

void for_each_literal(std::string_view text, c10::function_ref<void(const JsonLiteral&)> take) {
  std::string column;
  std::vector<std::size_t> objects;  // For each that is open, the size of its own name.
  std::string_view last_string;
  std::int64_t line = 0;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t start = at++;
    const char letter = text[start];
    if (letter == '"') {
      at = end_of_string(text, start);
      last_string = text.substr(start, at - start);
    } else if (letter == '\n') {
      ++line;
    } else if (letter == '{') {
      objects.push_back(column.size());
    } else if (letter == '}' && !objects.empty()) {
      column.resize(objects.back());
      objects.pop_back();
    } else if (letter == ':' && !objects.empty()) {
      column.resize(objects.back());
      if (objects.size() > 1) column += '.';
      append_key(column, last_string);
    } else if ((letter >= '0' && letter <= '9') || letter == '-' || letter == 'N' ||
               letter == 'I') {
      while (at < text.size() && !ends_literal(text[at])) ++at;
      take({text.substr(start, at - start), column, line});
    }
  }
}

bool JsonLiteral::is_huge() const {
  return text.size() > std::numeric_limits<std::int64_t>::digits10 &&
         text.find_first_not_of("-0123456789") == text.npos && !parsed_as<std::int64_t>(text) &&
         !parsed_as<std::uint64_t>(text);
}

std::string with_literals(std::string text,
                          c10::function_ref<std::optional<std::string>(const JsonLiteral&)> spell) {
  std::string result;
  std::size_t copied = 0;
  for_each_literal(text, [&](const JsonLiteral& literal) {
    const std::optional<std::string> spelling = spell(literal);
    if (!spelling) return;
    const std::size_t start = literal.text.data() - text.data();
    result.append(text, copied, start - copied).append(*spelling);
    copied = start + literal.text.size();
  });
  return result.append(text, copied);
}

}  // namespace hodcart::detail
