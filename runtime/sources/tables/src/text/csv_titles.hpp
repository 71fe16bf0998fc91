#pragma once

// Which of a CSV's first records is its header. A wrong guess loses rows without a word, so each
// decision needs evidence, and is an error without it.

#include <span>

#include "cell_format.hpp"
#include "csv_scanner.hpp"

namespace hodcart::detail {

/// One of a file's first records that is not blank.
struct SampledRecord {
  [[nodiscard]] std::int64_t filled() const;

  CsvRecord shape;
  std::vector<std::string> cells;  // Without the spaces at their ends.
  std::size_t end = 0;
  bool follows_blank = false;
};

struct Titles {
  std::size_t count = 0;
  /// The first record looks like a title, but may just as well be the header.
  bool are_ambiguous = false;
};

/// Whether the first record cannot be a row: it has only words, and one stands above numbers.
bool is_proven_header(std::span<const SampledRecord> records, const CellFormat& format);

/// The records above the header of a table whose rows have `width` cells.
Titles find_titles(std::span<const SampledRecord> records, std::size_t width,
                   const CellFormat& format);

/// Throws Error if the first record may be a row like those after it.
void refuse_row_as_header(std::span<const SampledRecord> records, const CellFormat& format);

}  // namespace hodcart::detail
