#pragma once

// What a cell of a text file is.

#include <hodcart/tables.hpp>

namespace hodcart::detail {

enum class CellKind : std::uint8_t {
  null,
  mark,  ///< "None" or "?", which is a null only among numbers.
  nan,   ///< JSON's NaN, which is a number only among numbers.
  number,
  truth,
  like_number,  ///< "1,5", "$3" or "1 000".
  like_null,    ///< "-" or "missing".
  code,         ///< A word with a digit, such as "B7" or "1.2.3".
  word,
};

/// Without the spaces at its ends, no-break ones included.
std::string_view bare(std::string_view cell);

/// How a table's cells spell numbers and nulls. The options must outlive it.
class CellFormat {
 public:
  /// Throws Error for a bad option.
  explicit CellFormat(const TableOptions& options);
  /// JSON's own.
  static CellFormat of_json(const TableOptions& options);

  [[nodiscard]] char decimal_point() const { return decimal_point_; }
  /// Whether the option `missing` has it.
  [[nodiscard]] bool is_missing(std::string_view cell) const {
    return !missing_.empty() && std::ranges::find(missing_, bare(cell)) != missing_.end();
  }

  /// For a number, `plain` gets its spelling without spaces, units, separators or a plus, and with
  /// a decimal point.
  CellKind kind_of(std::string_view cell, std::string& plain) const;
  [[nodiscard]] CellKind kind_of(std::string_view cell) const {
    std::string plain;
    return kind_of(cell, plain);
  }

 private:
  bool respell_number(std::string_view cell, std::string& plain) const;

  char decimal_point_;
  char thousands_;
  std::span<const std::string> missing_;
  std::span<const std::string> units_;
};

/// A code or a word.
CellKind kind_of_word(std::string_view cell);
std::optional<bool> truth_in(std::string_view cell);
/// For a plain spelling. One beyond the range is an infinity, or zero.
std::optional<double> fraction_in(std::string_view plain);

}  // namespace hodcart::detail
