#pragma once

// Taking tensors apart and putting them together, without the cost of the dispatcher.

#include <ATen/core/Tensor.h>

#include <vector>

namespace hodcart::detail {

/// Uninitialised CPU memory. Large blocks ask for huge pages, since faulting them in costs more
/// than filling them.
c10::Storage allocate_storage(std::size_t bytes);

/// Between CPU storages of one size.
void copy_bytes(const c10::Storage& source, const c10::Storage& target);

/// A CPU storage over memory that `owner` keeps alive. It cannot be resized.
c10::Storage borrowed_storage(void* data, std::size_t bytes, std::shared_ptr<void> owner);

/// A view of a storage. The caller has checked that it lies inside.
at::Tensor view_of(c10::Storage storage, at::ScalarType dtype, at::IntArrayRef sizes,
                   at::IntArrayRef strides, std::int64_t offset);
at::Tensor contiguous_view_of(c10::Storage storage, at::ScalarType dtype, at::IntArrayRef sizes);
/// The whole storage as a tensor of one dimension.
at::Tensor flat_view_of(c10::Storage storage, at::ScalarType dtype);

bool is_sparse_layout(at::Layout layout);
/// The dense tensors inside a sparse one: its indices, then its values.
std::vector<at::Tensor> sparse_parts(const at::Tensor& tensor);
/// The reverse. It aliases the parts and does not check the indices.
at::Tensor sparse_from_parts(at::Layout layout, const std::vector<at::Tensor>& parts,
                             at::IntArrayRef sizes, bool is_coalesced);

/// The components of a nested tensor, as views of its storage.
std::vector<at::Tensor> nested_parts(const at::Tensor& tensor);
/// The reverse, for one or more views of one storage that have one number of dimensions.
at::Tensor nested_from_parts(const std::vector<at::Tensor>& components);

}  // namespace hodcart::detail
