#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>

#include <hodcart/detail/compaction.hpp>
#include <hodcart/detail/tensor_parts.hpp>

#include "memo.hpp"

namespace hodcart::detail {
namespace {

// A clone is only queued, on the writer's stream, and its reader is a thread on the default one.
at::Tensor for_another_thread(at::Tensor clone) {
  if (!clone.is_cuda() || !clone.has_storage()) return clone;
  const c10::impl::VirtualGuardImpl backend(at::kCUDA);
  const c10::Stream writers = backend.getStream(clone.device());
  const c10::Stream readers = backend.getDefaultStream(clone.device());
  if (writers == readers) return clone;
  const c10::DeviceGuard on_device(clone.device());  // Or the event would make a context on GPU 0.
  c10::Event cloned(at::kCUDA);
  cloned.record(writers);
  cloned.block(readers);
  backend.recordDataPtrOnStream(clone.storage().data_ptr(), readers);
  return clone;
}

c10::Storage clone_storage(const c10::Storage& source) {
  if (source.device_type() != c10::DeviceType::CPU) {
    return for_another_thread(flat_view_of(source, at::kByte).clone()).storage();
  }
  c10::Storage clone = allocate_storage(source.nbytes());
  copy_bytes(source, clone);
  return clone;
}

}  // namespace

c10::Storage Writer::write(c10::Storage storage) {
  if (!storage) return storage;
  if (mode == Handoff::share) {
    bytes_shared += storage.nbytes();
    return storage;
  }
  Memo::CopiedStorage& copied = memo().copied(storage);
  if (copied.whole) return copied.whole;
  copied.whole = host_copier != nullptr ? host_copier->copy_of(storage) : clone_storage(storage);
  bytes_copied += copied.whole.nbytes();
  for (const at::Tensor& copy : std::exchange(copied.postponed, {})) {
    copy.unsafeGetTensorImpl()->set_storage_keep_dtype(copied.whole);
  }
  return copied.whole;
}

at::Tensor Writer::copy_strided(const at::Tensor& tensor, bool may_postpone) {
  if (host_copier != nullptr && !tensor.is_cpu() && !tensor.is_meta()) {
    if (tensor.is_quantized()) return tensor.cpu();
    at::Tensor view = view_of(write(tensor.storage()), tensor.scalar_type(), tensor.sizes(),
                              tensor.strides(), tensor.storage_offset());
    view._set_conj(tensor.is_conj());
    view._set_neg(tensor.is_neg());
    return view;
  }
  Memo::CopiedStorage& copied = memo().copied(tensor.storage());
  // The shallow copy keeps strides, offset, quantizer, and the conjugate and negative bits.
  at::Tensor copy(tensor.unsafeGetTensorImpl()->shallow_copy_and_detach(copied.version, true));
  if (!may_postpone || copied.whole || needs_whole_storage(tensor)) {
    copy.unsafeGetTensorImpl()->set_storage_keep_dtype(write(tensor.storage()));
    return copy;
  }
  if (copied.postponed.empty()) memo().with_postponed.push_back(tensor.storage());
  copied.postponed.push_back(copy);
  return copy;
}

void Writer::copy_postponed() {
  for (const c10::Storage& source : std::exchange(memo().with_postponed, {})) {
    const std::vector<at::Tensor> copies = std::exchange(memo().copied(source).postponed, {});
    if (copies.empty()) continue;
    const Compaction compaction(source, copies);
    const c10::Storage clone = for_another_thread(compaction.clone()).storage();
    bytes_copied += clone.nbytes();
    for (std::size_t i = 0; i < copies.size(); ++i) {
      const auto& [offset, strides] = compaction.placement(i);
      c10::TensorImpl& copy = *copies[i].unsafeGetTensorImpl();
      copy.set_storage_keep_dtype(clone);
      copy.set_sizes_and_strides(copies[i].sizes().vec(), at::IntArrayRef(strides), offset);
    }
  }
}

// What was written earlier in the message may hold postponed copies.
void Writer::before_reuse() {
  if (postpones) return;
  const Handoff outer = std::exchange(mode, Handoff::copy);
  for (const c10::Storage& source : std::exchange(memo().with_postponed, {})) write(source);
  mode = outer;
}

at::Tensor Writer::copy_of(const at::Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  const void* address = tensor.unsafeGetTensorImpl();
  auto& written = memo().tensors;
  if (const auto found = written.find(address); found != written.end()) {
    before_reuse();
    return found->second.result;
  }

  // The copy is an inference tensor if the source is one, whatever mode the writer is in.
  const c10::InferenceMode like_source(tensor.is_inference());
  const c10::NoGradGuard no_grad;
  at::Tensor copy;
  if (is_sparse_layout(tensor.layout())) {
    std::vector<at::Tensor> parts = sparse_parts(tensor);
    for (at::Tensor& part : parts) part = copy_strided(part, /*may_postpone=*/false);
    copy = sparse_from_parts(tensor.layout(), parts, tensor.sizes(),
                             tensor.is_sparse() && tensor.is_coalesced());
  } else if (tensor.has_storage() && !tensor.is_nested() && !tensor._is_zerotensor()) {
    copy = copy_strided(tensor, postpones);
  } else if (host_copier != nullptr && !tensor.is_cpu()) {
    copy = tensor.cpu();
  } else {
    copy = for_another_thread(tensor.clone());
  }
  if (tensor.requires_grad()) copy.set_requires_grad(true);
  written.try_emplace(address, tensor, copy);
  return copy;
}

}  // namespace hodcart::detail
