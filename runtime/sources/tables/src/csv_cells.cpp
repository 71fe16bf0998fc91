#include "csv_cells.hpp"

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/csv/options.h>
#include <arrow/util/value_parsing.h>

#include <boost/algorithm/string/predicate.hpp>

#include "table_file.hpp"

namespace hodcart::detail {
namespace {

bool is_null(std::string_view cell) {
  static const std::vector<std::string> spellings =
      arrow::csv::ConvertOptions::Defaults().null_values;
  return std::ranges::find(spellings, cell) != spellings.end();
}

template <class Whole>
std::optional<Whole> whole_in(std::string_view cell) {
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  return parsed_as<Whole>(cell);
}

std::optional<double> fraction_in(std::string_view cell, char decimal_point) {
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  double number = 0;
  if (!arrow::internal::StringToFloat(cell.data(), cell.size(), decimal_point, &number)) return {};
  if (std::isnan(number) && is_null(cell)) return {};
  return number;
}

std::optional<bool> truth_in(std::string_view cell) {
  if (boost::iequals(cell, "true", std::locale::classic())) return true;
  if (boost::iequals(cell, "false", std::locale::classic())) return false;
  return std::nullopt;
}

bool is_like_number(std::string_view cell) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  bool has_digit = false;
  for (std::size_t i = 0; i < cell.size(); ++i) {
    const std::string_view rest = cell.substr(i);
    const auto is_next = [&](std::string_view sign) {
      if (rest.starts_with(sign)) i += sign.size() - 1;
      return rest.starts_with(sign);
    };
    const bool is_exponent = (rest[0] == 'e' || rest[0] == 'E') && has_digit && rest.size() > 2 &&
                             (rest[1] == '+' || rest[1] == '-');
    if (is_exponent) ++i;
    has_digit = has_digit || is_digit(rest[0]);
    // A minus between digits makes a date or a code.
    const bool is_sign = rest[0] == '-' && (!has_digit || rest.size() == 1);
    if (!is_exponent && !is_sign && !is_digit(rest[0]) &&
        std::string_view("+,.' $%()=\"").find(rest[0]) == std::string_view::npos && !is_next("€") &&
        !is_next("£") && !is_next("¥") && !is_next("−") && !is_next("’") && !is_next("\u00a0") &&
        !is_next("\u202f")) {
      return false;
    }
  }
  return has_digit;
}

template <class Builder, class Parse>
std::shared_ptr<arrow::Array> built(std::span<const std::string_view> cells, Parse parse) {
  Builder builder;
  expect_ok(builder.Reserve(std::ssize(cells)));
  for (const std::string_view cell : cells) {
    const auto value = parse(bare(cell));
    value ? builder.UnsafeAppend(*value) : builder.UnsafeAppendNull();
  }
  return value_of(builder.Finish());
}

}  // namespace

CellKind kind_of(std::string_view cell, char decimal_point) {
  cell = bare(cell);
  if (fraction_in(cell, decimal_point)) return CellKind::number;
  if (is_null(cell)) return CellKind::null;
  if (truth_in(cell)) return CellKind::truth;
  return is_like_number(cell) ? CellKind::like_number : CellKind::word;
}

void CellCensus::add(std::string_view cell, std::int64_t line, char decimal_point) {
  cell = bare(cell);
  const CellKind kind = kind_of(cell, decimal_point);
  if (kind == CellKind::number) numbers_.add(cell, line);
  Tally& tally = kinds_[static_cast<int>(kind)];
  if (tally.count == 0) tally = {0, line, std::string(cell.substr(0, 100))};
  ++tally.count;
}

bool CellCensus::is_empty() const {
  return std::all_of(kinds_.begin() + 1, kinds_.end(),
                     [](const Tally& tally) { return tally.count == 0; });
}

ColumnType CellCensus::type(const std::string& column, char decimal_point) const {
  using enum CellKind;
  if (is_empty()) return {};
  const std::int64_t numbers = of(number).count;
  const std::int64_t alike = of(like_number).count;
  const std::int64_t truths = of(truth).count;
  const std::int64_t all = numbers + alike + truths + of(word).count;
  if (numbers == all) return {ColumnType::Kind::numbers, numbers_.dtype()};
  if (truths == all) return {ColumnType::Kind::numbers, at::kBool};
  const bool are_numbers = 2 * (numbers + alike) >= all;
  if (!are_numbers && 2 * truths < all) return {ColumnType::Kind::text, at::kByte};

  const Tally* odd = nullptr;
  for (const CellKind kind : {number, truth, like_number, word}) {
    const bool is_usual = are_numbers ? kind == number : kind == truth;
    if (!is_usual && of(kind).count > 0 && (odd == nullptr || of(kind).line < odd->line))
      odd = &of(kind);
  }
  const char other_point = decimal_point == '.' ? ',' : '.';
  const std::string_view way_out =
      fraction_in(odd->first, other_point) && !fraction_in(odd->first, decimal_point)
          ? (other_point == ','
                 ? "if that is a decimal comma, set decimal_point = ','; otherwise mend the cell"
                 : "take the separators of thousands out")
          : "mend the cell or leave it empty";
  fail("line ", odd->line, ": the column ", quote(column), " holds ",
       are_numbers ? "numbers" : "true and false", ", but ", quote(odd->first), " is not ",
       are_numbers ? "a plain one" : "either", "; ", way_out, ", or list the column in `text`");
}

std::shared_ptr<arrow::Array> array_of(std::span<const std::string_view> cells,
                                       const ColumnType& type, char decimal_point) {
  if (type.kind == ColumnType::Kind::text) {
    arrow::BinaryBuilder builder;
    for (const std::string_view cell : cells) expect_ok(builder.Append(cell));
    return value_of(builder.Finish());
  }
  if (type.dtype == at::kBool) return built<arrow::BooleanBuilder>(cells, truth_in);
  if (type.dtype == at::kLong) return built<arrow::Int64Builder>(cells, whole_in<std::int64_t>);
  if (type.dtype == at::kUInt64) return built<arrow::UInt64Builder>(cells, whole_in<std::uint64_t>);
  return built<arrow::DoubleBuilder>(
      cells, [&](std::string_view cell) { return fraction_in(cell, decimal_point); });
}

}  // namespace hodcart::detail
