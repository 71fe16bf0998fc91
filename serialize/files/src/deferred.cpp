#include <hodcart/detail/deferred.hpp>
#include <hodcart/detail/tensor_parts.hpp>

#include "io/bulk_read.hpp"
#include "io/threads.hpp"

namespace hodcart::detail {
namespace {

// Its address is what marks a storage as deferred.
void delete_reader(void* reader) { delete static_cast<ReadDeferred*>(reader); }

}  // namespace

c10::Storage deferred_storage(std::size_t bytes, ReadDeferred read) {
  c10::DataPtr no_memory(nullptr, new ReadDeferred(std::move(read)), delete_reader, at::kCPU);
  return {c10::Storage::use_byte_size_t(), bytes, std::move(no_memory)};
}

bool is_deferred(const c10::Storage& storage) {
  return storage && storage.data_ptr().get_deleter() == delete_reader;
}

bool is_deferred(const at::Tensor& tensor) {
  return tensor.defined() && tensor.has_storage() && is_deferred(tensor.storage());
}

void read_deferred(const c10::Storage& deferred, const c10::Storage& into) {
  (*static_cast<const ReadDeferred*>(deferred.data_ptr().get_context()))(into);
}

at::Tensor with_storage(const at::Tensor& deferred, c10::Storage filled) {
  return view_of(std::move(filled), deferred.scalar_type(), deferred.sizes(), deferred.strides(),
                 deferred.storage_offset());
}

at::Tensor with_data(const at::Tensor& tensor) {
  if (!is_deferred(tensor)) return tensor;
  const c10::Storage filled = allocate_storage(tensor.storage().nbytes());
  read_deferred(tensor.storage(), filled);
  return with_storage(tensor, filled);
}

void give_data(std::span<at::Tensor> tensors, const std::function<void(std::uint64_t)>& report) {
  std::uint64_t total = 0;
  for (const at::Tensor& tensor : tensors) total += is_deferred(tensor) ? tensor.nbytes() : 0;
  std::atomic<std::uint64_t> done = 0;
  for_each_index(tensors.size(), threads_for(total, 2 << 20), [&](std::size_t i, bool is_caller) {
    if (!is_deferred(tensors[i])) return;
    const c10::Storage filled = storage_to_read_into(tensors[i].storage().nbytes());
    read_deferred(tensors[i].storage(), filled);
    tensors[i] = with_storage(tensors[i], filled);
    done += tensors[i].nbytes();
    if (is_caller && report) report(done);
  });
}

}  // namespace hodcart::detail
