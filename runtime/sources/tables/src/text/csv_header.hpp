#pragma once

#include "cell_format.hpp"
#include "csv_scanner.hpp"

namespace hodcart::detail {

struct CsvHeader {
  CsvDialect dialect;
  std::vector<std::string> names;  // Some may be empty.
  std::size_t row_width = 0;       // It is larger where only the rows end in a delimiter.
  std::size_t end = 0;             // Where the rows start.
};

/// A file's start, and what is known of it.
struct CsvSample {
  std::string_view text;
  bool is_whole_file;
  const TableOptions& options;
  const CellFormat& format;
  std::vector<std::string> wanted;  // The names that its header should have.
};

/// Finds the dialect and the header in a file's start. Throws Error where they are ambiguous.
CsvHeader find_header(const CsvSample& sample);

/// Whether it is more likely a table than lines of prose.
bool looks_like_table(const CsvSample& sample);

}  // namespace hodcart::detail
