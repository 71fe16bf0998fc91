#pragma once

// Tensors whose data stays in its files until somebody needs it. They have a shape, a dtype and a
// storage of the right size, but no memory. `save` and `for_each_chunk` read them on the way.

#include <ATen/core/Tensor.h>

#include <functional>
#include <span>

namespace hodcart::detail {

/// Fills `into`, which has the deferred storage's size. Several threads may call it at once.
using ReadDeferred = std::function<void(const c10::Storage& into)>;

c10::Storage deferred_storage(std::size_t bytes, ReadDeferred read);
bool is_deferred(const c10::Storage& storage);
bool is_deferred(const at::Tensor& tensor);

void read_deferred(const c10::Storage& deferred, const c10::Storage& into);
/// The same view of a storage that has the data.
at::Tensor with_storage(const at::Tensor& deferred, c10::Storage filled);

/// A tensor that is not deferred comes back as it is.
at::Tensor with_data(const at::Tensor& tensor);
/// Replaces each tensor in that way, in parallel. The calling thread is told of the bytes read so
/// far.
void give_data(std::span<at::Tensor> tensors,
               const std::function<void(std::uint64_t)>& report = {});

}  // namespace hodcart::detail
