#pragma once

#include <ATen/core/Tensor.h>

#include <hodcart/pool.hpp>

namespace hodcart::cli {

/// How the elements of two tensors differ. Two NaNs are equal, and so are the two zeros.
struct ElementErrors {
  std::int64_t count = 0;
  double largest = 0;  // NaN if only one side has a NaN somewhere.
};

/// The tensors are contiguous, of one dimension and equally long. Throws c10::NotImplementedError
/// if their bits differ and their dtype has no arithmetic.
ElementErrors element_errors(const at::Tensor& a, const at::Tensor& b, Pool& pool);

}  // namespace hodcart::cli
