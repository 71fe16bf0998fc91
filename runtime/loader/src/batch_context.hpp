#pragma once

#include <c10/core/DeviceGuard.h>

#include <hodcart/pool.hpp>

#include "batch_memory.hpp"
#include "device_copy.hpp"
#include "stats.hpp"

namespace hodcart::detail {

/// All that one loader's batches are made with. It outlives the work on them.
struct BatchContext {
  /// Throws Error for a bad option or Field.
  BatchContext(std::shared_ptr<const Dataset> source, LoaderOptions chosen);

  /// Pinned memory belongs to a context, so it is allocated on the loader's own device.
  [[nodiscard]] c10::OptionalDeviceGuard on_device() const {
    return c10::OptionalDeviceGuard(copier ? std::optional(copier->device()) : std::nullopt);
  }
  /// Whether nothing that a batch depends on can change between loops.
  [[nodiscard]] bool may_fill_between_loops() const {
    return options.prefetch_next_epoch ||
           (dataset->is_constant() && !spec.has_sampler() && !options.transform);
  }

  /// How many batches are to be in the making beyond the one being read, if they have these rows.
  [[nodiscard]] int prefetch(std::int64_t rows) const;
  /// Workers call it for each finished batch.
  void note_size(BatchData& batch);

  const std::shared_ptr<const Dataset> dataset;
  const std::shared_ptr<const ScheduleSpec> shared_spec;
  const ScheduleSpec& spec = *shared_spec;
  LoaderOptions options;
  std::shared_ptr<Pool> pool;
  int workers = 0;

  std::optional<BatchMemory> memory;  // Unless the dataset makes its own batches.
  c10::Allocator* pinned = nullptr;
  std::atomic<std::size_t> arena_bytes =
      0;  // For the next batches, from what the last ones needed.
  std::optional<DeviceCopier> copier;
  StatsRecorder stats;

 private:
  double row_bytes_ = 0;                      // If the fields tell.
  std::atomic<std::size_t> batch_bytes_ = 0;  // If not: of the latest batches, once there is one.
};

}  // namespace hodcart::detail
