#pragma once

// What the cells of a CSV column are.

#include <arrow/array.h>

#include "column.hpp"
#include "csv_scanner.hpp"

namespace hodcart::detail {

enum class CellKind {
  null,
  number,
  truth,
  like_number,  ///< "1,5", "$3" or "1 000".
  word,
};

CellKind kind_of(std::string_view cell, char decimal_point);

/// Counts a column's cells, to find its type.
class CellCensus {
 public:
  void add(std::string_view cell, std::int64_t line, char decimal_point);
  [[nodiscard]] bool has_nulls() const { return of(CellKind::null).count > 0; }
  [[nodiscard]] const NumberCensus& numbers() const { return numbers_; }
  [[nodiscard]] bool is_empty() const;
  /// Throws Error where that is ambiguous.
  [[nodiscard]] ColumnType type(const std::string& column, char decimal_point) const;

 private:
  struct Tally {
    std::int64_t count = 0;
    std::int64_t line = 0;
    std::string first{};
  };
  [[nodiscard]] const Tally& of(CellKind kind) const { return kinds_[static_cast<int>(kind)]; }

  std::array<Tally, 5> kinds_{};
  NumberCensus numbers_;
};

/// Cells that a census has found to be of that type.
std::shared_ptr<arrow::Array> array_of(std::span<const std::string_view> cells,
                                       const ColumnType& type, char decimal_point);

}  // namespace hodcart::detail
