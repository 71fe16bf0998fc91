#pragma once

#include <hodcart/detail/example_block.hpp>

#include "field_plan.hpp"

namespace hodcart::detail {

/// Decodes a part of a file. The schema has the plans' fields. Throws Error if the file is damaged.
std::shared_ptr<ExampleBlock> table_block(const TableFile& file, std::size_t part,
                                          std::span<const FieldPlan> plans,
                                          const std::shared_ptr<const Schema>& schema);

}  // namespace hodcart::detail
