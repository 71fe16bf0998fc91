#include <c10/core/InferenceMode.h>

#include <hodcart/detail/tensor_checks.hpp>
#include <hodcart/detail/tensor_parts.hpp>
#include <hodcart/ipc.hpp>

#include "message.hpp"

namespace hodcart {

using namespace detail::ipc;

c10::Allocator* shared_allocator() {
  struct Shared final : c10::Allocator {
    c10::DataPtr allocate(std::size_t bytes) override { return pointer_to(new_block(bytes)); }
    void copy_data(void* to, const void* from, std::size_t bytes) const override {
      default_copy_data(to, from, bytes);
    }
  };
  static auto* const never_destroyed = new Shared;
  return never_destroyed;
}

at::Tensor shared_empty(at::IntArrayRef sizes, at::ScalarType dtype) {
  if (detail::why_not_readable(sizes) != nullptr) {
    detail::fail("cannot make a shared tensor of shape ", sizes);
  }
  if (dtype >= at::ScalarType::Undefined || at::isQIntType(dtype)) {
    detail::fail("shared_empty needs a plain dtype; for a quantized tensor, use to_shared");
  }
  const std::size_t bytes = c10::multiply_integers(sizes) * c10::elementSize(dtype);
  return detail::contiguous_view_of(
      c10::Storage(c10::Storage::use_byte_size_t(), bytes, shared_allocator()), dtype, sizes);
}

// It is what a receiver would get of the tensor.
at::Tensor to_shared(const at::Tensor& tensor) {
  if (!tensor.defined() || is_shared(tensor)) return tensor;
  const c10::InferenceMode like_source(tensor.is_inference());
  Encoded copy = encode(tensor, Handoff::copy);
  Encoded::Part* next = copy.parts.begin();
  const auto adopt = [&](const Reference& /*unset*/) {
    Encoded::Part& part = *next++;
    return storage_over([&]() -> Block& { return *part.block.release(); }, part.bytes);
  };
  return decode({copy.bytes.data(), copy.bytes.size()}, adopt).as<at::Tensor>();
}

bool is_shared(const at::Tensor& tensor) {
  if (tensor.defined() && detail::is_sparse_layout(tensor.layout())) {
    return std::ranges::all_of(detail::sparse_parts(tensor), is_shared);
  }
  return tensor.defined() && tensor.has_storage() && block_of(tensor.storage()) != nullptr;
}

}  // namespace hodcart
