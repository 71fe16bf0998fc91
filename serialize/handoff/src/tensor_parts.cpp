#include <ATen/ops/_nested_view_from_buffer.h>
#include <ATen/ops/_sparse_compressed_tensor_unsafe.h>
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/tensor.h>
#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>

#include <cstring>
#include <hodcart/detail/tensor_parts.hpp>

namespace hodcart::detail {
namespace {

at::Tensor unshaped_view_of(c10::Storage storage, at::ScalarType dtype) {
  const c10::DispatchKeySet keys(c10::computeDispatchKey(dtype, at::kStrided, storage.device()));
  return at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys,
                                                  c10::scalarTypeToTypeMeta(dtype));
}

}  // namespace

c10::Storage allocate_storage(std::size_t bytes) {
  c10::Storage storage(c10::Storage::use_byte_size_t(), bytes, c10::GetCPUAllocator(),
                       /*resizable=*/true);
  constexpr std::size_t huge_page = 2 << 20;
  void* first = storage.mutable_data();
  if (std::size_t rest = bytes; std::align(huge_page, huge_page, first, rest) != nullptr) {
    madvise(first, rest - rest % huge_page, MADV_HUGEPAGE);  // Only advice: it may be refused.
  }
  return storage;
}

void copy_bytes(const c10::Storage& source, const c10::Storage& target) {
  // libtorch's copy uses the caller's intra-op threads, which pays only for large blocks.
  constexpr std::size_t parallel_from = 256 << 10;
  if (source.nbytes() >= parallel_from) {
    flat_view_of(target, at::kByte).copy_(flat_view_of(source, at::kByte));
  } else if (source.nbytes() > 0) {
    std::memcpy(target.mutable_data(), source.data(), source.nbytes());
  }
}

c10::Storage borrowed_storage(void* data, std::size_t bytes, std::shared_ptr<void> owner) {
  c10::DataPtr pointer(
      data, new std::shared_ptr<void>(std::move(owner)),
      [](void* held) { delete static_cast<std::shared_ptr<void>*>(held); }, at::kCPU);
  return {c10::Storage::use_byte_size_t(), bytes, std::move(pointer)};
}

at::Tensor view_of(c10::Storage storage, at::ScalarType dtype, at::IntArrayRef sizes,
                   at::IntArrayRef strides, std::int64_t offset) {
  at::Tensor view = unshaped_view_of(std::move(storage), dtype);
  view.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
  return view;
}

at::Tensor contiguous_view_of(c10::Storage storage, at::ScalarType dtype, at::IntArrayRef sizes) {
  at::Tensor view = unshaped_view_of(std::move(storage), dtype);
  view.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  return view;
}

at::Tensor flat_view_of(c10::Storage storage, at::ScalarType dtype) {
  const auto count = static_cast<std::int64_t>(storage.nbytes() / c10::elementSize(dtype));
  return contiguous_view_of(std::move(storage), dtype, {count});
}

bool is_sparse_layout(at::Layout layout) {
  return layout == at::kSparse || layout == at::kSparseCsr || layout == at::kSparseCsc ||
         layout == at::kSparseBsr || layout == at::kSparseBsc;
}

std::vector<at::Tensor> sparse_parts(const at::Tensor& tensor) {
  const at::Tensor plain = tensor.detach();
  if (plain.layout() == at::kSparse) return {plain._indices(), plain._values()};
  if (plain.layout() == at::kSparseCsr || plain.layout() == at::kSparseBsr) {
    return {plain.crow_indices(), plain.col_indices(), plain.values()};
  }
  return {plain.ccol_indices(), plain.row_indices(), plain.values()};
}

at::Tensor sparse_from_parts(at::Layout layout, const std::vector<at::Tensor>& parts,
                             at::IntArrayRef sizes, bool is_coalesced) {
  const at::TensorOptions options = parts.back().options().layout(layout);
  if (layout == at::kSparse) {
    return at::_sparse_coo_tensor_unsafe(parts.at(0), parts.at(1), sizes, options, is_coalesced);
  }
  return at::_sparse_compressed_tensor_unsafe(parts.at(0), parts.at(1), parts.at(2), sizes,
                                              options);
}

std::vector<at::Tensor> nested_parts(const at::Tensor& tensor) { return tensor.detach().unbind(); }

at::Tensor nested_from_parts(const std::vector<at::Tensor>& components) {
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> strides;
  std::vector<std::int64_t> offsets;
  for (const at::Tensor& component : components) {
    sizes.insert(sizes.end(), component.sizes().begin(), component.sizes().end());
    strides.insert(strides.end(), component.strides().begin(), component.strides().end());
    offsets.push_back(component.storage_offset());
  }
  const std::array shape{std::ssize(components), components[0].dim()};
  const at::Tensor buffer = flat_view_of(components[0].storage(), components[0].scalar_type());
  return at::_nested_view_from_buffer(buffer, at::tensor(sizes).view(shape),
                                      at::tensor(strides).view(shape), at::tensor(offsets))
      .variable_data();
}

}  // namespace hodcart::detail
