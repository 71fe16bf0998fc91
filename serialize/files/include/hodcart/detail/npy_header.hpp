#pragma once

// The start of a NumPy .npy file (NEP 1).
//
//     file = "\x93NUMPY" major minor length text elements
//     text = a Python dict of 'descr', 'fortran_order' and 'shape'

#include <c10/core/ScalarType.h>
#include <c10/util/ArrayRef.h>

#include <string>
#include <string_view>
#include <vector>

namespace hodcart::detail {

struct NpyHeader {
  at::ScalarType dtype = at::kByte;
  bool is_big_endian = false;
  bool is_fortran_order = false;
  std::vector<std::int64_t> shape;
  /// For an array of text: the letters of each element, and a letter's bytes, which are 1 or 4.
  std::int64_t letters = 0;
  int letter_bytes = 0;
  std::size_t bytes = 0;  // Before the elements.
};

bool is_npy(std::string_view start);
/// Throws Error for a damaged header, or a type that no tensor has, unless it `takes_text` and that
/// is one.
NpyHeader read_npy_header(std::string_view start, bool takes_text = false);

/// How much of a file `npy_header_bytes` needs, to say how much `read_npy_header` does.
inline constexpr std::size_t npy_preamble_bytes = 12;
std::size_t npy_header_bytes(std::string_view start);

bool npy_holds(at::ScalarType dtype);
/// What NumPy writes before little-endian elements. It is a multiple of 64 bytes.
std::string npy_header_for(at::ScalarType dtype, at::IntArrayRef shape, bool is_fortran_order);

}  // namespace hodcart::detail
