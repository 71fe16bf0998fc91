#pragma once

#include "../column_values.hpp"
#include "cell_census.hpp"

namespace hodcart::detail {

/// What JSON's syntax says of a cell.
enum class JsonToken : std::uint8_t { null, nan, literal, string };

/// Some cells of one column.
struct Cells {
  [[nodiscard]] std::string_view operator[](std::int64_t cell) const {
    return first[cell * stride];
  }
  /// The cells of one column lie too far apart for the processor to foresee them.
  void prefetch_after(std::int64_t cell) const {
    constexpr std::int64_t ahead = 8;
    if (cell + 2 * ahead >= count) return;
    __builtin_prefetch(first + (cell + 2 * ahead) * stride);
    __builtin_prefetch(first[(cell + ahead) * stride].data());
  }

  const std::string_view* first;
  std::int64_t stride;
  std::int64_t count;
  const JsonToken* tokens;  // They are null for CSV.
  c10::function_ref<std::int64_t(std::int64_t cell)> line_of;
};

/// Converts cells to their column's type, and may count them in the same pass.
class CellParser {
 public:
  /// If `is_type_given`, the options have decided the type, and a census needs to know little.
  CellParser(const CellFormat& format, const ColumnType& type, bool is_type_given,
             CellCensus* census)
      : format_(format),
        kind_(type.kind),
        dtype_(type.dtype),
        is_type_given_(is_type_given),
        census_(census) {}

  /// Sets the elements of `out`, which last until the next call. A cell that does not fit is a
  /// fault.
  void parse(const Cells& cells, ColumnValues& out);

 private:
  template <class Number>
  void parse_numbers(const Cells& cells, ColumnValues& out);
  template <class Number>
  Number parse_unusual(const Cells& cells, std::int64_t cell, ColumnValues& out);
  void parse_texts(const Cells& cells, ColumnValues& out);
  /// Sets `plain_` for a number, and counts the cell.
  CellKind classify(const Cells& cells, std::int64_t cell);

  const CellFormat& format_;
  ColumnType::Kind kind_;
  at::ScalarType dtype_;
  bool is_type_given_;
  CellCensus* census_;
  std::string plain_;
  ColumnScratch elements_;
};

}  // namespace hodcart::detail
