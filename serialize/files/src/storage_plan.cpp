#include "storage_plan.hpp"

#include <hodcart/detail/graph.hpp>
#include <hodcart/detail/tensor_parts.hpp>

namespace hodcart::detail {

StoragePlan::Layout StoragePlan::layout_of(const at::Tensor& tensor) {
  Layout layout{tensor.element_size(), tensor.storage_offset()};
  layout.insert(layout.end(), tensor.sizes().begin(), tensor.sizes().end());
  layout.insert(layout.end(), tensor.strides().begin(), tensor.strides().end());
  return layout;
}

void StoragePlan::add(const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.is_meta() || tensor._is_zerotensor()) return;
  if (is_sparse_layout(tensor.layout())) {
    for (const at::Tensor& part : sparse_parts(tensor)) add(part);
  } else if (tensor.is_nested()) {
    for (const at::Tensor& part : nested_parts(tensor)) add(part);
  } else if (tensor.has_storage()) {
    Viewed& viewed = storages_[tensor.storage().unsafeGetStorageImpl()];
    viewed.is_whole = viewed.is_whole || needs_whole_storage(tensor);
    if (!viewed.is_whole && viewed.indices.emplace(layout_of(tensor), viewed.views.size()).second) {
      viewed.views.push_back(tensor);
    }
  }
}

void StoragePlan::survey() {
  for_each_reachable(root_, [&](const Value& value) {
    if (value.kind() == Value::Kind::tensor) add(held_tensor(value));
    if (value.kind() == Value::Kind::storage) storages_[identity_of(value)].is_whole = true;
  });
}

Placed StoragePlan::place(const at::Tensor& tensor) {
  const Placed as_it_is{nullptr, tensor.storage_offset(), tensor.strides()};
  if (needs_whole_storage(tensor)) return as_it_is;
  if (!std::exchange(has_surveyed_, true)) survey();
  Viewed& viewed = storages_[tensor.storage().unsafeGetStorageImpl()];
  if (viewed.is_whole) return as_it_is;

  const auto placed = [](const Compaction& part, std::size_t index) {
    return Placed{&part, part.placement(index).offset, part.placement(index).strides};
  };
  const auto found = viewed.indices.find(layout_of(tensor));
  // A quantized tensor's scales, or what another thread has put in a Hash since.
  if (found == viewed.indices.end()) {
    return placed(compactions_.emplace_back(tensor.storage(), std::span(&tensor, 1)), 0);
  }
  if (viewed.part == nullptr)
    viewed.part = &compactions_.emplace_back(tensor.storage(), viewed.views);
  return placed(*viewed.part, found->second);
}

}  // namespace hodcart::detail
