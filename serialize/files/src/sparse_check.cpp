#include <ATen/ops/_validate_sparse_compressed_tensor_args.h>
#include <ATen/ops/_validate_sparse_coo_tensor_args.h>
#include <ATen/ops/empty.h>

#include "tensor_data.hpp"

namespace hodcart::detail {
namespace {

/// The plain indices with each row's in order. Rows that make no sense are left for libtorch to
/// refuse.
at::Tensor sorted_in_rows(const at::Tensor& compressed, const at::Tensor& plain) {
  if (compressed.dim() == 0 || compressed.dim() != plain.dim() || plain.numel() == 0 ||
      compressed.numel() == 0 ||
      (plain.scalar_type() != at::kLong && plain.scalar_type() != at::kInt)) {
    return plain;
  }
  const auto copied = [](const at::Tensor& indices) {
    return at::empty(indices.sizes(), at::kLong).copy_(indices);
  };
  const at::Tensor bounds = copied(compressed);
  const at::Tensor sorted = copied(plain);
  const std::int64_t entries = plain.size(-1);
  const std::int64_t per_matrix = compressed.size(-1);
  const std::int64_t matrices = std::min(plain.numel() / entries, compressed.numel() / per_matrix);
  for (std::int64_t matrix = 0; matrix < matrices; ++matrix) {
    const std::int64_t* row = bounds.const_data_ptr<std::int64_t>() + matrix * per_matrix;
    std::int64_t* indices = sorted.mutable_data_ptr<std::int64_t>() + matrix * entries;
    for (const std::int64_t* last = row + per_matrix - 1; row < last; ++row) {
      if (row[0] < 0 || row[0] > row[1] || row[1] > entries) return plain;
      std::sort(indices + row[0], indices + row[1]);
    }
  }
  return sorted.to(plain.options());
}

}  // namespace

// An index out of range would let later operations write anywhere. Their order within a row does
// not matter so, and libtorch's own product of two such matrices leaves them unsorted.
void check_sparse(at::Layout layout, const std::vector<at::Tensor>& parts, at::IntArrayRef sizes,
                  bool is_coalesced) {
  if (parts[0].is_meta()) return;
  if (layout == at::kSparse) {
    return at::_validate_sparse_coo_tensor_args(parts[0], parts[1], sizes, is_coalesced);
  }
  at::_validate_sparse_compressed_tensor_args(
      parts[0].contiguous(), sorted_in_rows(parts[0], parts[1]), parts[2], sizes, layout);
}

}  // namespace hodcart::detail
