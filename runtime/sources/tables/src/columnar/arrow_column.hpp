#pragma once

#include <arrow/array.h>

#include "../column_values.hpp"

namespace hodcart::detail {

/// Reads a column out of the valid array of its outermost field. `mapping` is that of the file.
std::unique_ptr<ColumnReader> arrow_column(std::shared_ptr<arrow::Array> field,
                                           const Column& column, std::string_view mapping);

}  // namespace hodcart::detail
