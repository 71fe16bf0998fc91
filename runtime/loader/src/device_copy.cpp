#include "device_copy.hpp"

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/InferenceMode.h>
#include <c10/core/StreamGuard.h>

#include <hodcart/detail/accelerator.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/tensor_parts.hpp>

namespace hodcart::detail {
namespace {

c10::Stream side_stream(c10::Device device) {
  const std::optional<c10::DeviceType> type = present_accelerator();
  if (type != device.type()) {
    fail("the device ", device, " is absent: libtorch finds ",
         type ? "only " + c10::DeviceTypeName(*type, true) : "no accelerator", " here");
  }
  at::globalContext().lazyInitDevice(device.type());
  const c10::impl::VirtualGuardImpl backend(device.type());
  if (!device.has_index()) device = backend.getDevice();
  if (device.index() >= backend.deviceCount()) {
    fail("the device ", device, " is absent: there are only ", int{backend.deviceCount()});
  }
  const c10::DeviceGuard on_device(
      device);  // The first stream asks the current device for its limits.
  return backend.getNewStream(device);
}

/// Replaces each of the batch's tensors that is not pinned yet with a copy in what `take` gives,
/// unless that is undefined.
template <class Take>
void pin_with(BatchData& batch, c10::Allocator* pinned, Take take) {
  const c10::InferenceMode ordinary_tensors(false);
  batch.for_each_payload([&](at::Tensor& tensor) {
    if (!tensor.is_cpu() || tensor.layout() != at::kStrided || tensor.is_nested() ||
        tensor.is_quantized() || tensor.numel() == 0 || tensor.storage().allocator() == pinned) {
      return;
    }
    const at::Tensor copy = take(tensor);
    if (!copy.defined()) return;
    if (tensor.is_non_overlapping_and_dense()) {
      copy.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides());
    }
    tensor = copy.copy_(tensor.detach()).set_requires_grad(tensor.requires_grad());
  });
}

// A backend's calls for an event go to its device, and then set the one that they found. Setting
// device 0 makes a context there, on every rank. A guard's own way back makes none.
std::shared_ptr<c10::Event> new_event(c10::Device device) {
  return {new c10::Event(device.type()), [device](c10::Event* event) {
            const c10::DeviceGuard on_device(device);
            delete event;
          }};
}

}  // namespace

c10::Allocator* pinned_allocator() {
  if (!present_accelerator()) fail("pin_memory needs an accelerator, and libtorch finds none here");
  return at::globalContext().getPinnedMemoryAllocator();
}

void pin(BatchData& batch, c10::Allocator* pinned) {
  pin_with(batch, pinned, [&](const at::Tensor& like) {
    return contiguous_view_of(c10::Storage(c10::Storage::use_byte_size_t(), like.nbytes(), pinned),
                              like.scalar_type(), like.sizes());
  });
}

void pin(BatchData& batch, c10::Allocator* pinned, PinnedArena& arena) {
  pin_with(batch, pinned,
           [&](const at::Tensor& like) { return arena.take(like.scalar_type(), like.sizes()); });
}

DeviceCopier::DeviceCopier(c10::Device device) : stream_(side_stream(device)) {}

DeviceCopier::~DeviceCopier() {
  try {
    const c10::DeviceGuard on_device(stream_.device());
    for (const Transfer& transfer : under_way_) transfer.arrival->synchronize();
  } catch (const std::exception& error) {
    log_line("a copy to the device did not end: ", error.what());
  }
}

DeviceCopier::Arrival DeviceCopier::start(BatchData& batch) {
  const c10::InferenceMode ordinary_tensors(false);
  const c10::StreamGuard on_side_stream(stream_);
  const auto arrival = new_event(stream_.device());
  std::list<Transfer> started{{arrival, {}}};
  for (std::size_t i = 0; i < batch.fields.size(); ++i) {
    BatchField& field = batch.fields[i];
    const bool is_ragged = (*batch.schema)[i].extent == Extent::ragged && field.stacked.defined();
    if (is_ragged && field.stacked.scalar_type() == at::kByte && field.row_sizes.empty())
      field.on_cpu = field.stacked;
  }
  try {
    batch.for_each_payload([&](at::Tensor& tensor) {
      started.front().sources.push_back(tensor);
      tensor = tensor.to(stream_.device(), tensor.scalar_type(), /*non_blocking=*/true);
    });
    arrival->record(stream_);
  } catch (...) {
    stream_.synchronize();  // The sources are about to be freed.
    throw;
  }
  const Lock lock(mutex_);
  under_way_.splice(under_way_.end(), started);
  under_way_.remove_if([](const Transfer& transfer) { return transfer.arrival->query(); });
  return arrival;
}

void DeviceCopier::receive(BatchData& batch, const c10::Event& arrival) const {
  const c10::DeviceGuard on_device(stream_.device());
  const c10::impl::VirtualGuardImpl backend(stream_.device_type());
  const c10::Stream reader = backend.getStream(stream_.device());
  arrival.block(reader);
  // The memory came from the side stream, whose allocator would reuse it while the reader's kernels
  // are still queued.
  batch.for_each_payload([&](const at::Tensor& tensor) {
    backend.recordDataPtrOnStream(tensor.storage().data_ptr(), reader);
  });
}

}  // namespace hodcart::detail
