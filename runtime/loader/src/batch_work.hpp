#pragma once

#include <map>

#include "batch_context.hpp"
#include "row_claims.hpp"

namespace hodcart::detail {

/// One batch in the making. Jobs on the pool, its helpers, claim runs of rows until none are left,
/// and the one that finishes the last row stacks them. One reading thread owns it.
///
/// batch_work.cpp is the reader's side, and batch_filling.cpp the helpers'.
class BatchWork {
 public:
  /// Starts the helpers. What goes wrong here is thrown when the batch is due.
  BatchWork(BatchContext& context, std::shared_ptr<const EpochPlan> plan, const Step& step);
  BatchWork(const BatchWork&) = delete;
  BatchWork& operator=(const BatchWork&) = delete;
  /// Waits for the rows that are being filled.
  ~BatchWork();

  [[nodiscard]] const std::shared_ptr<const EpochPlan>& plan() const { return plan_; }
  [[nodiscard]] const Step& step() const { return step_; }
  [[nodiscard]] std::int64_t rows() const { return row_count_; }
  [[nodiscard]] bool is_ready() const {
    return is_awaited_ || (!helpers_.empty() && helpers_.front().ready());
  }
  /// Asks the helpers to stop after their current rows.
  void cancel() { is_cancelled_.store(true, std::memory_order_relaxed); }

  /// Starts the copy to a device early, if the batch is finished.
  void send_ahead() noexcept;
  /// Blocks for the batch and applies the error policy. `skipped` counts over a pass. Call it once.
  Batch deliver(std::int64_t& skipped);

 private:
  struct Helper;

  /// A sole helper does this itself, and so gets memory that is in its own cache.
  void take_memory();
  Future<void> submit_helper();
  void start_helpers();
  void end_helpers() noexcept;
  void wait();
  void send();

  void help() noexcept;
  [[nodiscard]] bool is_stopped() const;
  std::int64_t fill_rows(Clock::time_point started);
  bool fill_at_once(Helper& helper, RowRun run);
  std::int64_t fill_each(Helper& helper, RowRun run, Clock::time_point start);
  void call_more_helpers();
  void note_failure(std::int64_t row, const std::exception_ptr& cause, std::string name = {});
  [[noreturn]] void rethrow_doom();
  void make_whole();
  void check_budget() const;
  void pin_in_arena();
  void finish();

  BatchContext& context_;
  const std::shared_ptr<const EpochPlan> plan_;
  const Step step_;
  std::exception_ptr unplanned_;  // Why it has no rows.
  StepRows rows_;
  const std::int64_t row_count_;
  const std::shared_ptr<BatchData> batch_ = std::make_shared<BatchData>();
  std::vector<FieldMemory> memory_;
  PinnedArena arena_;
  std::int64_t helper_count_ = 1;

  // The reader's.
  c10::SmallVector<Future<void>, 4> helpers_;
  bool is_awaited_ = false;
  DeviceCopier::Arrival arrival_;

  RowClaims claims_;
  std::atomic<std::int64_t> filled_ = 0;
  std::atomic<bool> is_cancelled_ = false;
  std::atomic<bool> has_called_more_ = false;
  /// The first row whose failure is no example's.
  std::atomic<std::int64_t> doomed_after_ = std::numeric_limits<std::int64_t>::max();

  // Helpers write these, under the lock while there may be several. The reader looks once all have
  // ended.
  Mutex mutex_;
  std::vector<Future<void>> late_helpers_;
  std::vector<c10::Storage> chunks_;  // The rows that vary lie in these until they are stacked.
  std::map<std::int64_t, SkippedExample> failures_;  // By row.
  std::exception_ptr broken_;                        // A failure that is no example's.
  bool is_finished_ = false;
};

}  // namespace hodcart::detail
