#include <c10/core/Event.h>
#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>

#include <cstring>
#include <hodcart/detail/tensor_parts.hpp>

#include "memo.hpp"

namespace hodcart::detail {
namespace {

// A clone is only queued, on the writer's stream, and its reader is a thread on the default one.
at::Tensor clone_for_another_thread(const at::Tensor& source) {
  at::Tensor clone = source.clone();
  if (!clone.is_cuda() || !clone.has_storage()) return clone;
  const c10::impl::VirtualGuardImpl backend(at::kCUDA);
  const c10::Stream writers = backend.getStream(clone.device());
  const c10::Stream readers = backend.getDefaultStream(clone.device());
  if (writers == readers) return clone;
  c10::Event cloned(at::kCUDA);
  cloned.record(writers);
  cloned.block(readers);
  backend.recordDataPtrOnStream(clone.storage().data_ptr(), readers);
  return clone;
}

c10::Storage clone_storage(const c10::Storage& source) {
  if (source.device_type() != c10::DeviceType::CPU) {
    return clone_for_another_thread(flat_view_of(source, at::kByte)).storage();
  }
  c10::Storage clone = allocate_storage(source.nbytes());
  // libtorch's copy uses the caller's intra-op threads, which pays only for large blocks.
  constexpr std::size_t parallel_from = 256 << 10;
  if (source.nbytes() >= parallel_from) {
    flat_view_of(clone, at::kByte).copy_(flat_view_of(source, at::kByte));
  } else if (source.nbytes() > 0) {
    std::memcpy(clone.mutable_data(), source.data(), source.nbytes());
  }
  return clone;
}

}  // namespace

c10::Storage Writer::write(c10::Storage storage) {
  if (!storage) return storage;
  if (mode == Handoff::share) {
    bytes_shared += storage.nbytes();
    return storage;
  }
  auto& written = memo().storages;
  const void* address = storage.unsafeGetStorageImpl();
  if (const auto found = written.find(address); found != written.end()) return found->second.result;
  c10::Storage clone = clone_storage(storage);
  bytes_copied += clone.nbytes();
  written.emplace(address, Memo::WrittenStorage{{std::move(storage), clone}});
  return clone;
}

at::Tensor Writer::copy_strided(const at::Tensor& tensor) {
  c10::Storage storage = write(tensor.storage());
  const auto& version = memo().storages.at(tensor.storage().unsafeGetStorageImpl()).version;
  // The shallow copy keeps strides, offset, quantizer, and the conjugate and negative bits.
  at::Tensor copy(tensor.unsafeGetTensorImpl()->shallow_copy_and_detach(version, true));
  copy.unsafeGetTensorImpl()->set_storage_keep_dtype(std::move(storage));
  return copy;
}

at::Tensor Writer::copy_of(const at::Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  const void* address = tensor.unsafeGetTensorImpl();
  auto& written = memo().tensors;
  if (const auto found = written.find(address); found != written.end()) return found->second.result;

  // The copy is an inference tensor if the source is one, whatever mode the writer is in.
  const c10::InferenceMode like_source(tensor.is_inference());
  const c10::NoGradGuard no_grad;
  at::Tensor copy;
  if (is_sparse_layout(tensor.layout())) {
    std::vector<at::Tensor> parts = sparse_parts(tensor);
    for (at::Tensor& part : parts) part = copy_strided(part);
    copy = sparse_from_parts(tensor.layout(), parts, tensor.sizes(),
                             tensor.is_sparse() && tensor.is_coalesced());
  } else if (tensor.has_storage() && !tensor.is_nested() && !tensor._is_zerotensor()) {
    copy = copy_strided(tensor);
  } else {
    copy = clone_for_another_thread(tensor);
  }
  if (tensor.requires_grad()) copy.set_requires_grad(true);
  written.try_emplace(address, tensor, copy);
  return copy;
}

}  // namespace hodcart::detail
