#pragma once

#include <arrow/csv/options.h>

#include "column.hpp"

namespace hodcart::detail {

struct CsvHeader {
  char delimiter = ',';
  std::vector<std::string> names;  // Some may be empty. None, if the file has no rows at all.
  bool has_spaces = false;         // After each delimiter, as in "a, b, c".
  std::size_t end = 0;             // Where the rows start.
};

arrow::csv::ParseOptions csv_dialect(char delimiter);

/// Finds the delimiter and the header in a file's start. Throws Error where they are ambiguous.
CsvHeader find_header(std::string_view start, bool is_whole_file, const TableOptions& options);

}  // namespace hodcart::detail
