#pragma once

#include <arrow/util/decimal.h>

#include "../column_values.hpp"

namespace hodcart::detail {

/// Writes a decimal as that element of `values.numbers`: the nearest float64 or, if their dtype is
/// int64, the whole number that it is. One that is none is a fault.
void put_decimal(const arrow::Decimal256& digits, int scale, std::int64_t element,
                 ColumnValues& values, char* numbers);

}  // namespace hodcart::detail
