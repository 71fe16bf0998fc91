#pragma once

#include "table_file.hpp"

namespace hodcart::detail {

/// The table's columns, each with a type that holds every file's values. Each file's `columns` are
/// put in that order. Throws Error if the files differ in a way that would lose a value.
std::vector<Column> unite_columns(std::span<const std::unique_ptr<TableFile>> files,
                                  const TableRequest& request);

/// Adds those that the file does not have itself.
void add_partitions(std::vector<Column>& columns, std::span<const Column> partitions);

}  // namespace hodcart::detail
