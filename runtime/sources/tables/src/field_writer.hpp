#pragma once

// Lays a column's elements out as a block has them.

#include "elements.hpp"

namespace hodcart::detail {

/// Writes a field that is no stack. `type` is the table's. Returns whether the column has become a
/// view of the mapped file.
bool write_field(ElementReader& elements, std::int64_t rows, const FieldPlan& plan,
                 const ColumnType& type, ExampleBlock::Column& out, RowFaults& faults);

/// Copies the next rows of a column without lists, which are these rows of their block.
void copy_scalars(ElementReader& elements, const FieldPlan::Source& source, LengthRange rows,
                  std::int64_t width, char* out, RowFaults& faults);

}  // namespace hodcart::detail
