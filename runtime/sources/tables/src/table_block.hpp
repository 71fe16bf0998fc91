#pragma once

#include "field_plan.hpp"

namespace hodcart::detail {

struct BlockRequest {
  const File& file;
  /// The file's own, in the layout's order.
  std::span<const Column> columns;
  const TableLayout& layout;
  /// How many threads it may use.
  int threads = 1;
};

/// Decodes a part of a file. Throws Error if that is damaged.
std::shared_ptr<ExampleBlock> table_block(PartReader& part, const BlockRequest& request);

/// Reads only the columns whose classes are being found, so that their labellers see them.
void find_classes_in(PartReader& part, const BlockRequest& request);

}  // namespace hodcart::detail
