#pragma once

#include "column.hpp"
#include "csv_scanner.hpp"

namespace hodcart::detail {

struct CsvHeader {
  CsvDialect dialect;
  std::vector<std::string> names;  // Some may be empty.
  std::size_t row_width = 0;       // It is larger where only the rows end in a delimiter.
  std::size_t end = 0;             // Where the rows start.
};

/// Finds the dialect and the header in a file's start. Throws Error where they are ambiguous.
CsvHeader find_header(std::string_view start, bool is_whole_file, const TableOptions& options);

}  // namespace hodcart::detail
