#pragma once

// The start of a NumPy .npy file (NEP 1).
//
//     file = "\x93NUMPY" major minor length text elements
//     text = a Python dict of 'descr', 'fortran_order' and 'shape'

#include <c10/core/ScalarType.h>

#include <string_view>
#include <vector>

namespace hodcart::detail {

struct NpyHeader {
  at::ScalarType dtype = at::kByte;
  bool is_big_endian = false;
  bool is_fortran_order = false;
  std::vector<std::int64_t> shape;
  std::size_t bytes = 0;  // Before the elements.
};

bool is_npy(std::string_view start);
/// Throws Error for a damaged header, or a type that no tensor has.
NpyHeader read_npy_header(std::string_view start);

}  // namespace hodcart::detail
