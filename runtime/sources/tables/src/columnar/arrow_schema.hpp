#pragma once

#include <arrow/type.h>

#include "../table_request.hpp"

namespace hodcart::detail {

inline constexpr std::int64_t milliseconds_in_day = 86'400'000;

/// A schema's leaves in order, with the classes from Hugging Face's metadata. Each one's
/// `column_index` is its number among the leaves, or else that of its outermost field.
std::vector<Column> columns_of(const arrow::Schema& schema, const TableRequest& request,
                               bool counts_leaves);

}  // namespace hodcart::detail
