#pragma once

// Parquet's library decodes the pages, levels and values of a column. This puts them together as
// ColumnValues, which spares a copy and keeps a dictionary's codes.

#include <parquet/column_reader.h>

#include "../column_values.hpp"

namespace hodcart::detail {

/// What reading one leaf takes of a file's schema.
struct ParquetLeaf {
  /// It keeps nothing else of the schema alive.
  explicit ParquetLeaf(const parquet::ColumnDescriptor& own);

  parquet::ColumnDescriptor descriptor;
  /// For each list, outermost first: the definition level from which it has an element.
  std::vector<std::int16_t> filled_levels;
};

std::unique_ptr<ColumnReader> parquet_column(std::unique_ptr<parquet::PageReader> pages,
                                             const ParquetLeaf& leaf, const Column& column,
                                             std::int64_t expected_size);

}  // namespace hodcart::detail
