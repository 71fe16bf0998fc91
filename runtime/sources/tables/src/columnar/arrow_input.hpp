#pragma once

#include <arrow/io/interfaces.h>

#include <hodcart/file.hpp>

namespace hodcart::detail {

/// The file as Arrow reads it.
std::shared_ptr<arrow::io::RandomAccessFile> arrow_input(const File& file);

}  // namespace hodcart::detail
