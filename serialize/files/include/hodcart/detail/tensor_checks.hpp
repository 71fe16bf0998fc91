#pragma once

// Checks of tensors that come from outside this process, or are to leave it.

#include <hodcart/value.hpp>

namespace hodcart::detail {

inline constexpr std::size_t most_dimensions = 64;

/// Why no reader would accept this shape, as "has over 64 dimensions"; null if they would.
const char* why_not_readable(at::IntArrayRef sizes);
bool lies_inside(const at::Tensor& tensor);
/// Both throw Error unless the view lies inside the storage.
void check_view(const TypedStorage& storage, at::IntArrayRef sizes, at::IntArrayRef strides,
                std::int64_t offset);
at::Tensor checked_view(const TypedStorage& storage, at::IntArrayRef sizes, at::IntArrayRef strides,
                        std::int64_t offset);

/// Why a tensor is not plain elements, as "is sparse"; null if it is.
const char* why_not_dense(const at::Tensor& tensor);

/// Throws Error unless the indices of a sparse tensor stay inside it.
void check_sparse(at::Layout layout, const std::vector<at::Tensor>& parts, at::IntArrayRef sizes,
                  bool is_coalesced);

}  // namespace hodcart::detail
