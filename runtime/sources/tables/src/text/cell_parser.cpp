#include "cell_parser.hpp"

#include <fast_float/fast_float.h>

#include <hodcart/detail/text.hpp>

namespace hodcart::detail {
namespace {

/// A number up to this size cannot change a column's type, unless it is the first negative one.
constexpr std::int64_t exact_in_float64 = std::int64_t{1} << std::numeric_limits<double>::digits;

/// Returns false unless the cell is plainly such a number, and one that a census need only count.
template <class Number>
[[gnu::always_inline]] inline bool parse_usual(std::string_view cell, char decimal_point,
                                               bool takes_negative, Number& number) {
  const char* const last = cell.data() + cell.size();
  if constexpr (std::is_same_v<Number, bool>) {
    const std::optional<bool> truth = truth_in(cell);
    number = truth.value_or(false);
    return truth.has_value();
  } else if constexpr (std::is_integral_v<Number>) {
    const auto [end, error] = std::from_chars(cell.data(), last, number);
    return error == std::errc() && end == last && std::cmp_less(number, exact_in_float64) &&
           std::cmp_greater(number, takes_negative ? -exact_in_float64 : -1);
  } else {
    // Signs come at random, so a branch on them would often be mispredicted.
    const bool is_negative = cell.front() == '-';
    const char* const first = cell.data() + (is_negative ? 1 : 0);
    const fast_float::parse_options options(fast_float::chars_format::general, decimal_point);
    double size = 0;
    const auto [end, error] = fast_float::from_chars_advanced(first, last, size, options);
    constexpr int sign_bit = 63;
    const auto bits = std::bit_cast<std::uint64_t>(size);
    number = std::bit_cast<double>(bits | std::uint64_t{is_negative} << sign_bit);
    return error == std::errc() && end == last &&
           bits < std::bit_cast<std::uint64_t>(double{exact_in_float64});
  }
}

void flag_null_cell(ColumnValues& out, std::int64_t cell) {
  if (out.is_null.empty()) out.is_null.resize(out.size);
  out.is_null[cell] = 1;
}

}  // namespace

CellKind CellParser::classify(const Cells& cells, std::int64_t cell) {
  const std::string_view text = cells[cell];
  const JsonToken token = cells.tokens != nullptr ? cells.tokens[cell] : JsonToken::literal;
  CellKind kind = CellKind::null;
  if (token == JsonToken::nan) kind = CellKind::nan;
  if (token == JsonToken::literal) kind = format_.kind_of(text, plain_);
  if (token == JsonToken::string && !format_.is_missing(text)) kind = kind_of_word(text);
  if (census_ != nullptr) census_->add(kind, text, plain_, [&] { return cells.line_of(cell); });
  return kind;
}

template <class Number>
[[gnu::noinline]] Number CellParser::parse_unusual(const Cells& cells, std::int64_t cell,
                                                   ColumnValues& out) {
  const CellKind kind = classify(cells, cell);
  std::optional<Number> number;
  if constexpr (std::is_same_v<Number, bool>) {
    if (kind == CellKind::truth) number = truth_in(bare(cells[cell]));
  } else if constexpr (std::is_integral_v<Number>) {
    if (kind == CellKind::number) number = parsed_as<Number>(plain_);
  } else {
    if (kind == CellKind::number) number = fraction_in(plain_);
    if (kind == CellKind::nan) number = std::numeric_limits<Number>::quiet_NaN();
  }
  if (number) return *number;
  if (kind == CellKind::null || kind == CellKind::mark || kind == CellKind::nan) {
    flag_null_cell(out, cell);
  } else {
    out.faults.push_back(
        {cell, " has " + quote(cells[cell].substr(0, 100)) + ", which is " +
                   (std::is_same_v<Number, bool> ? "neither true nor false" : "no number") +
                   "; mend it, list it in `missing`, or list the column in `text`"});
  }
  return Number();
}

template <class Number>
[[gnu::flatten]] void CellParser::parse_numbers(const Cells& cells, ColumnValues& out) {
  auto* const numbers = elements_.resized<Number>(cells.count);
  out.numbers = elements_.data();
  const char decimal_point = format_.decimal_point();
  bool takes_negative = census_ == nullptr || census_->has_negative();
  std::int64_t usual = 0;
  std::int64_t empty = 0;
  for (std::int64_t i = 0; i < cells.count; ++i) {
    cells.prefetch_after(i);
    const std::string_view cell = cells[i];
    const bool is_literal = cells.tokens == nullptr || cells.tokens[i] == JsonToken::literal;
    if (is_literal && cell.empty()) {
      numbers[i] = Number();
      flag_null_cell(out, i);
      ++empty;
    } else if (is_literal && !format_.is_missing(cell) &&
               parse_usual(cell, decimal_point, takes_negative, numbers[i])) {
      ++usual;
    } else {
      numbers[i] = parse_unusual<Number>(cells, i, out);
      takes_negative = census_ == nullptr || census_->has_negative();
    }
  }
  if (census_ == nullptr) return;
  census_->count(std::is_same_v<Number, bool> ? CellKind::truth : CellKind::number, usual);
  census_->count(CellKind::null, empty);
}

void CellParser::parse_texts(const Cells& cells, ColumnValues& out) {
  auto* const texts = elements_.resized<std::string_view>(cells.count);
  out.texts = {texts, static_cast<std::size_t>(cells.count)};
  const bool classifies = census_ != nullptr && (!is_type_given_ || cells.tokens != nullptr);
  std::int64_t empty = 0;
  for (std::int64_t i = 0; i < cells.count; ++i) {
    cells.prefetch_after(i);
    texts[i] = cells[i];
    if (classifies) classify(cells, i);
    empty += texts[i].empty() ? 1 : 0;
    const bool has_text = cells.tokens == nullptr || cells.tokens[i] == JsonToken::literal ||
                          cells.tokens[i] == JsonToken::string;
    if (!has_text || kind_ == ColumnType::Kind::nulls || format_.is_missing(texts[i])) {
      flag_null_cell(out, i);
    }
  }
  if (census_ == nullptr || classifies) return;
  census_->count(CellKind::null, empty);
  census_->count(CellKind::word, cells.count - empty);
}

void CellParser::parse(const Cells& cells, ColumnValues& out) {
  out.size = cells.count;
  out.dtype = dtype_;
  if (kind_ != ColumnType::Kind::numbers) return parse_texts(cells, out);
  if (dtype_ == at::kBool) return parse_numbers<bool>(cells, out);
  if (dtype_ == at::kLong) return parse_numbers<std::int64_t>(cells, out);
  if (dtype_ == at::kUInt64) return parse_numbers<std::uint64_t>(cells, out);
  parse_numbers<double>(cells, out);
}

}  // namespace hodcart::detail
