#pragma once

#include <parquet/file_reader.h>

#include "table_file.hpp"

namespace hodcart::detail {

/// Whether Parquet stores the column's numbers as a tensor does, one for each row.
bool is_stored_plainly(const Column& column, const parquet::SchemaDescriptor& schema);

/// Reads such columns one after another with Parquet's own readers, which takes half the time of
/// Arrow's.
void read_plain_numbers(parquet::RowGroupReader& group, std::span<const Column> columns,
                        BatchSink take);

}  // namespace hodcart::detail
