#pragma once

#include <c10/core/Event.h>
#include <c10/core/Stream.h>

#include <hodcart/detail/mutex.hpp>
#include <list>

#include "batch_data.hpp"
#include "pinned_arena.hpp"

namespace hodcart::detail {

/// The accelerator's page-locked allocator. Throws Error if this machine has no accelerator.
c10::Allocator* pinned_allocator();

/// Copies those of the batch's tensors that did not come from that allocator.
void pin(BatchData& batch, c10::Allocator* pinned);
/// The same for a worker: it copies those that fit into the arena, and calls no device.
void pin(BatchData& batch, c10::Allocator* pinned, PinnedArena& arena);

/// Copies batches to an accelerator on a stream of its own.
///
/// Only readers call the device, and only from inside the loader. A worker's call could come at any
/// time, and would break a CUDA graph that the loop's body is capturing.
class DeviceCopier {
 public:
  using Arrival = std::shared_ptr<const c10::Event>;

  /// Throws Error if the device is absent.
  explicit DeviceCopier(c10::Device device);
  DeviceCopier(const DeviceCopier&) = delete;
  DeviceCopier& operator=(const DeviceCopier&) = delete;
  /// Waits for the copies that are still reading host memory.
  ~DeviceCopier();

  [[nodiscard]] c10::Device device() const { return stream_.device(); }
  /// Replaces the batch's tensors with ones on the device, without waiting for their data.
  Arrival start(BatchData& batch);
  /// Makes the calling thread's stream, but not the thread, wait for that data.
  void receive(BatchData& batch, const c10::Event& arrival) const;

 private:
  struct Transfer {
    Arrival arrival;
    std::vector<at::Tensor> sources;
  };

  c10::Stream stream_;
  Mutex mutex_;
  std::list<Transfer> under_way_ HODCART_GUARDED_BY(mutex_);
};

}  // namespace hodcart::detail
