#pragma once

#include <map>

#include "row.hpp"
#include "workshop.hpp"

namespace hodcart::detail {

/// One batch in the making. Jobs on the pool, its helpers, claim runs of rows until none are left,
/// and the one that finishes the last row stacks them. One reading thread owns it.
class BatchWork {
 public:
  /// Starts the helpers.
  BatchWork(Workshop& shop, const Step& step);
  BatchWork(const BatchWork&) = delete;
  BatchWork& operator=(const BatchWork&) = delete;
  /// Waits for the rows that are being filled.
  ~BatchWork();

  [[nodiscard]] const Step& step() const { return batch_->step; }
  [[nodiscard]] bool is_ready() const { return !helpers_.empty() && helpers_.front().ready(); }
  /// Asks the helpers to stop after their current rows.
  void cancel() { is_cancelled_.store(true, std::memory_order_relaxed); }

  /// Blocks for the batch and applies the error policy. `skipped` counts over a pass. Call it once.
  Batch deliver(std::int64_t& skipped);

 private:
  void start_helpers();
  void wait();
  void help() noexcept;
  std::int64_t fill_rows(Clock::time_point started);
  void fill_run(RowFiller& filler, std::int64_t first, std::int64_t count, Clock::time_point start);
  void finish();
  [[nodiscard]] ExampleError error_for(const SkippedExample& example, std::string_view more) const;

  Workshop& shop_;
  const EpochOrder order_;
  const std::int64_t rows_;
  std::shared_ptr<BatchData> batch_;
  c10::SmallVector<c10::Storage, 4> buffers_;  // Null for the fields that vary.
  c10::SmallVector<Future<void>, 4> helpers_;
  std::int64_t helper_count_ = 1;

  std::atomic<std::int64_t> claimed_ = 0;
  std::atomic<std::int64_t> filled_ = 0;
  std::atomic<bool> is_cancelled_ = false;

  // Helpers write these, and the reader looks once all have ended.
  bool is_finished_ = false;
  DeviceCopier::Arrival arrival_;
  std::mutex mutex_;
  std::map<std::int64_t, SkippedExample> failed_rows_;  // Guarded by mutex_, as is broken_.
  std::exception_ptr broken_;                           // A failure that is no example's.
};

}  // namespace hodcart::detail
