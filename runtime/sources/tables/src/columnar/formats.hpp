#pragma once

#include "../table_file.hpp"

namespace hodcart::detail {

std::unique_ptr<TableFile> open_parquet(const File& file, const TableRequest& request);
std::unique_ptr<TableFile> open_arrow_file(const File& file, const TableRequest& request);
std::unique_ptr<TableFile> open_arrow_stream(const File& file, const TableRequest& request);

}  // namespace hodcart::detail
