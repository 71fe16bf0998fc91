#include "cell_format.hpp"

#include <fast_float/fast_float.h>

#include <hodcart/detail/text.hpp>

namespace hodcart::detail {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_any_of(std::string_view cell, std::initializer_list<std::string_view> spellings) {
  return std::ranges::find(spellings, cell) != spellings.end();
}

bool equals_lowered(std::string_view cell, std::string_view lower) {
  const auto lower_case = [](char letter) {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 32) : letter;
  };
  return std::ranges::equal(cell, lower, {}, lower_case);
}

// These are the spellings that Arrow and pandas agree on.
bool is_null_spelling(std::string_view cell) {
  return is_any_of(cell, {"", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "-NaN", "-nan",
                          "#N/A", "#N/A N/A", "#NA", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"});
}

bool is_like_null(std::string_view cell) {
  if (cell.find_first_not_of("-.*_?/ ") == cell.npos || is_any_of(cell, {"–", "—"})) return true;
  if (cell.starts_with('#') && (cell.ends_with('!') || cell.ends_with('?')))
    return true;  // Excel's.
  constexpr std::array words{"na",   "n/a",  "n.a.",    "nd",     "nil",
                             "none", "null", "missing", "unknown"};
  return std::ranges::any_of(words,
                             [&](std::string_view word) { return equals_lowered(cell, word); });
}

/// Takes the signs of currencies and the like, and spaces, from both ends.
std::string_view without_signs(std::string_view cell) {
  for (std::size_t size = 0; std::exchange(size, cell.size()) != cell.size();) {
    for (const std::string_view sign :
         {" ", "$", "%", "(", ")", "=", "\"", "-", "€", "£", "¥", "−", "\u00a0", "\u202f"}) {
      if (cell.starts_with(sign)) cell.remove_prefix(sign.size());
      if (cell.ends_with(sign)) cell.remove_suffix(sign.size());
    }
    if (cell.starts_with('+')) cell.remove_prefix(1);
  }
  return cell;
}

/// Whether it is groups of digits as some country writes a number. A date or a version is not.
bool is_like_number(std::string_view cell) {
  cell = without_signs(cell);
  if (const std::size_t exponent = cell.find_first_of("eE"); exponent != cell.npos) {
    const std::string_view power = cell.substr(exponent + 1);
    if (power.size() < 2 || is_digit(power[0]) || !parsed_as<unsigned>(power.substr(1)))
      return false;
    cell = cell.substr(0, exponent);
  }
  if (cell.empty() || !is_digit(cell.back())) return false;
  std::string_view before;
  for (std::size_t at = cell.find_first_not_of(decimal_digits); at != cell.npos;) {
    const std::size_t group = cell.find_first_of(decimal_digits, at);
    const std::string_view separator = cell.substr(at, group - at);
    at = cell.find_first_not_of(decimal_digits, group);
    const std::size_t digits = std::min(at, cell.size()) - group;
    if (at == cell.npos && separator != before && is_any_of(separator, {",", "."})) return true;
    const bool is_indian = digits == 2 && separator == "," && at != cell.npos;
    if (digits != 3 && !is_indian) return false;
    if (!is_any_of(separator, {",", ".", "'", " ", "’", "\u00a0", "\u202f"})) return false;
    before = separator;
  }
  return true;
}

}  // namespace

CellFormat::CellFormat(const TableOptions& options)
    : decimal_point_(options.decimal_point),
      thousands_(options.thousands.value_or('\0')),
      missing_(options.missing),
      units_(options.units) {
  if (decimal_point_ != '.' && decimal_point_ != ',') fail("decimal_point is '.' or ','");
  if (thousands_ == decimal_point_ || is_digit(thousands_)) {
    fail("`thousands` must differ from decimal_point and from the digits");
  }
}

CellFormat CellFormat::of_json(const TableOptions& options) {
  CellFormat format(options);
  format.decimal_point_ = '.';
  format.thousands_ = '\0';
  format.units_ = {};
  return format;
}

bool CellFormat::respell_number(std::string_view cell, std::string& plain) const {
  plain.clear();
  const auto take_sign = [&] {
    if (!plain.empty() || !(cell.starts_with('-') || cell.starts_with('+'))) return;
    plain = cell.substr(0, 1);
    cell.remove_prefix(1);
  };
  take_sign();
  for (const std::string& unit : units_) {
    if (cell.starts_with(unit)) cell = bare(cell.substr(unit.size()));
    if (cell.ends_with(unit)) cell = bare(cell.substr(0, cell.size() - unit.size()));
  }
  take_sign();
  if (plain == "+") plain.clear();
  if (cell.starts_with('-')) return false;

  // A separator must have whole groups after it, or "1,5" would pass for 15.
  bool is_fraction = false;
  for (std::size_t i = 0; i < cell.size(); ++i) {
    const char letter = cell[i];
    if (letter == thousands_ && thousands_ != '\0') {
      const std::size_t end = std::min(cell.find_first_not_of(decimal_digits, i + 1), cell.size());
      const bool is_indian = end - i == 3 && end < cell.size() && cell[end] == thousands_;
      if (is_fraction || i == 0 || (end - i != 4 && !is_indian)) return false;
      continue;
    }
    const bool may_be_in_number = is_digit(letter) || letter == decimal_point_ || letter == '+' ||
                                  letter == '-' ||
                                  std::string_view("eEiInNfFtTyYaA").find(letter) != cell.npos;
    if (!may_be_in_number) return false;
    is_fraction = is_fraction || letter == decimal_point_;
    plain += letter == decimal_point_ ? '.' : letter;
  }
  return fraction_in(plain).has_value();
}

CellKind CellFormat::kind_of(std::string_view cell, std::string& plain) const {
  constexpr std::size_t longest_keyword = 9;  // That of "+Infinity".
  cell = bare(cell);
  if (cell.empty() || is_missing(cell)) return CellKind::null;
  // Most text is known by a few letters. A number has at most one, for its exponent.
  const auto is_letter = [](char letter) {
    return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z';
  };
  if (cell.size() > longest_keyword && units_.empty() &&
      std::ranges::count_if(cell.substr(0, longest_keyword), is_letter) > 1) {
    return kind_of_word(cell);
  }
  if (is_null_spelling(cell)) return CellKind::null;
  if (is_any_of(cell, {"None", "<NA>", "\\N", "?"})) return CellKind::mark;
  if (respell_number(cell, plain)) return CellKind::number;
  if (truth_in(cell)) return CellKind::truth;
  if (is_like_null(cell)) return CellKind::like_null;
  const CellKind word = kind_of_word(cell);
  return word == CellKind::code && is_like_number(cell) ? CellKind::like_number : word;
}

std::string_view bare(std::string_view cell) {
  const auto is_plain = [](char letter) { return letter > ' ' && letter <= '~'; };
  if (cell.empty() || (is_plain(cell.front()) && is_plain(cell.back()))) return cell;
  for (std::size_t size = 0; std::exchange(size, cell.size()) != cell.size();) {
    for (const std::string_view space : {" ", "\t", "\u00a0"}) {
      if (cell.starts_with(space)) cell.remove_prefix(space.size());
      if (cell.ends_with(space)) cell.remove_suffix(space.size());
    }
  }
  return cell;
}

CellKind kind_of_word(std::string_view cell) {
  constexpr std::size_t longest_code = 24;
  return cell.size() > longest_code || std::ranges::none_of(cell, is_digit) ? CellKind::word
                                                                            : CellKind::code;
}

std::optional<bool> truth_in(std::string_view cell) {
  if (equals_lowered(cell, "true")) return true;
  if (equals_lowered(cell, "false")) return false;
  return std::nullopt;
}

std::optional<double> fraction_in(std::string_view plain) {
  double number = 0;
  const char* const last = plain.data() + plain.size();
  const auto [end, error] = fast_float::from_chars(plain.data(), last, number);
  if (error == std::errc::invalid_argument || end != last) return std::nullopt;
  return number;
}

}  // namespace hodcart::detail
