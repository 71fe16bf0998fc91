#include "snapshot.hpp"

#include <c10/util/ScopeExit.h>

#include <hodcart/detail/tensor_parts.hpp>

namespace hodcart::detail {

Value Snapshots::take(const Value& value) {
  free_.merge(used_);
  const auto let_go = c10::make_scope_exit([&] { free_.clear(); });
  Writer writer(Handoff::copy);
  writer.host_copier = this;
  try {
    Value copy = writer.write(value);
    writer.finish();
    await_devices();
    return copy;
  } catch (...) {
    await_devices();  // A device may still be writing to a buffer.
    throw;
  }
}

c10::Storage Snapshots::buffer_for(std::size_t bytes, bool is_pinned) {
  const std::pair key(bytes, is_pinned);
  if (auto reused = free_.extract(key)) return used_.insert(std::move(reused))->second;
  return used_
      .emplace(key, is_pinned ? FetchStream::pinned_storage(bytes) : allocate_storage(bytes))
      ->second;
}

c10::Storage Snapshots::copy_of(const c10::Storage& source) {
  if (source.device_type() == at::kMeta) return source;
  const bool is_on_device = source.device_type() != at::kCPU && source.nbytes() > 0;
  c10::Storage buffer = buffer_for(source.nbytes(), is_on_device);
  if (!is_on_device) {
    copy_bytes(source, buffer);
    return buffer;
  }
  const c10::Device device = source.device();
  if (std::ranges::find(fetched_from_, device) == fetched_from_.end())
    fetched_from_.push_back(device);
  const FetchStream fetching(device);
  flat_view_of(buffer, at::kByte).copy_(flat_view_of(source, at::kByte), /*non_blocking=*/true);
  return buffer;
}

void Snapshots::await_devices() {
  for (const c10::Device device : std::exchange(fetched_from_, {}))
    FetchStream(device).synchronize();
}

}  // namespace hodcart::detail
