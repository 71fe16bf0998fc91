#pragma once

#include "csv_header.hpp"

namespace hodcart::detail {

/// The first lines on which a file allows two readings. Only the whole file can settle them. A line
/// is 0 where there is none.
struct CsvDoubts {
  std::int64_t quoted_cell = 0;
  std::int64_t plain_quote = 0;
  std::int64_t quote_after_backslash = 0;  // In a cell that is not quoted.
  std::int64_t rows_in_quotes = 0;         // Each line of a record would be a row without quoting.
  bool needs_quoting = false;              // Some line would not.
  std::int64_t empty_row = 0;
  bool has_row_after_empty = false;
};

/// The rows at the start of some text, as views of it.
class CsvRows {
 public:
  /// Throws Error, with the line, for a row of another width or with a stray quote.
  CsvRows(std::string_view text, bool is_final, std::int64_t line, const CsvHeader& header,
          bool keeps_empty_rows, CsvDoubts& doubts);

  [[nodiscard]] std::int64_t used_bytes() const {
    return static_cast<std::int64_t>(scanner_.offset());
  }
  [[nodiscard]] std::int64_t next_line() const { return scanner_.line(); }
  [[nodiscard]] std::int64_t size() const { return std::ssize(lines_); }
  [[nodiscard]] std::int64_t line_of(std::int64_t row) const { return lines_[row]; }
  [[nodiscard]] std::vector<std::string_view> cells(int column) const;

 private:
  CsvScanner scanner_;
  std::size_t width_;
  std::vector<std::string_view> cells_;  // Row by row.
  std::vector<std::int64_t> lines_;
};

}  // namespace hodcart::detail
