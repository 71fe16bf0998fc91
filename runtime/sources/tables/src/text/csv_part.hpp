#pragma once

#include "csv_header.hpp"
#include "text_file.hpp"

namespace hodcart::detail {

/// The first lines on which a file allows two readings. Only the whole file can settle them. A line
/// is 0 where there is none.
struct CsvDoubts {
  void merge(const CsvDoubts& later, bool has_rows);

  std::int64_t quoted_cell = 0;
  std::int64_t plain_quote = 0;
  std::int64_t quote_after_backslash = 0;  // In a cell that is not quoted.
  std::int64_t rows_in_quotes = 0;         // Each line of a record would be a row without quoting.
  bool needs_quoting = false;              // Some line would not.
  std::int64_t empty_row = 0;
  bool has_row_after_empty = false;
};

/// What the parts of one file have in common.
struct CsvShape {
  CsvHeader header;
  std::vector<int> wanted;          // The indices of those cells.
  std::vector<bool> is_type_given;  // By index.
  bool keeps_empty_rows = false;
};

class CsvPart final : public TextPart {
 public:
  /// Throws Error, with the line, for a quote that leaves in doubt where a row ends.
  CsvPart(SpanText text, std::int64_t line, const CsvShape& shape, const CellFormat& format,
          bool is_surveyed);

  std::unique_ptr<ColumnReader> reader_of(const Column& column) override;
  void finish_census(std::span<const Column> likely) override;

  CsvDoubts doubts;
  /// By index. One is made when its column is first read in a survey.
  std::vector<std::unique_ptr<CellCensus>> censuses;

 private:
  class Reader;

  void add_row(CsvRecord& record);
  void check_encoding();

  const CsvShape& shape_;
  const CellFormat& format_;
  const std::size_t width_;
  CsvScanner scanner_;
  std::vector<std::string_view> cells_;  // Row by row.
};

}  // namespace hodcart::detail
