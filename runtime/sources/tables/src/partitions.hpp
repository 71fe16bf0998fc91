#pragma once

#include <filesystem>

#include "table_request.hpp"

namespace hodcart::detail {

/// For each file, the columns that its folders give, as "year=2024/" does. Only the names that
/// every file has count.
std::vector<std::vector<Column>> partition_columns(std::span<const std::filesystem::path> paths,
                                                   const TableRequest& request);

}  // namespace hodcart::detail
