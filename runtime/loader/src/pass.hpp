#pragma once

// Prefetching: which batches are in the making, within an epoch and across its end.

#include <deque>

#include "batch_work.hpp"
#include "block_plan.hpp"
#include "fetch_plan.hpp"

namespace hodcart::detail {

/// Consecutive batches in the making, the next to be read first.
class Pipeline {
 public:
  Pipeline() = default;
  Pipeline(Pipeline&&) = default;
  Pipeline& operator=(Pipeline&&) = default;
  ~Pipeline() {
    for (const auto& work : queue) work->cancel();  // All at once, before waiting for any.
  }

  std::deque<std::unique_ptr<BatchWork>> queue;
};

/// What a Loader and its ranges share: the context, and what one pass leaves for the next.
class LoaderState : public BatchContext {
 public:
  using BatchContext::BatchContext;

  /// The plan with which an epoch follows a position, which may be none.
  [[nodiscard]] std::shared_ptr<const EpochPlan> plan(std::int64_t epoch,
                                                      const Value& position = {}) const;
  /// Has the epochs from `first_epoch` on mix as that plan does, also where they are given no
  /// position. A mix is one sequence, and another order would repeat some of its examples.
  void keep_mixing(const EpochPlan& resumed, std::int64_t first_epoch);

  /// The batches that the last pass prefetched, if they begin there. Also sets the epoch that is
  /// likely to follow: the next or, for a loader that repeats one, the same.
  Pipeline take_over(const EpochPlan& plan, Cursor start, std::int64_t& likely_next_epoch);
  /// Swaps, and so allocates nothing.
  void leave(Pipeline& pipeline);

  std::atomic<bool> has_looped = false;

 private:
  mutable Mutex mutex_;
  std::shared_ptr<const ScheduleSpec> kept_spec_ HODCART_GUARDED_BY(mutex_) = shared_spec;
  std::int64_t kept_from_epoch_ HODCART_GUARDED_BY(mutex_) = 0;
  Pipeline left_ HODCART_GUARDED_BY(mutex_);
  std::int64_t last_epoch_ HODCART_GUARDED_BY(mutex_) = -1;
};

/// One pass over an epoch, from some point on.
class Pass {
 public:
  Pass(std::shared_ptr<LoaderState> loader, std::shared_ptr<const EpochPlan> plan,
       std::optional<Cursor> start);
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  ~Pass();

  [[nodiscard]] bool is_over() const { return !step_; }
  /// The end of the batch that is due; the start once the pass is over.
  [[nodiscard]] Cursor step_end() const { return step_ ? step_->end : Cursor(); }
  const Batch& current();
  /// Throws for a failed batch that `current` has not thrown for, but moves on all the same.
  void advance();

 private:
  class InLoader;

  void start_batch(std::shared_ptr<const EpochPlan> plan, const Step& step);
  void top_up();
  void resolve();
  void step_forward();

  std::shared_ptr<LoaderState> loader_;
  std::shared_ptr<const EpochPlan> plan_;
  std::optional<Step> step_;
  std::int64_t next_epoch_ = 0;
  bool has_run_out_ = false;  // Of steps to prefetch.
  FetchPlan fetching_{*loader_->dataset};
  BlockPlan blocks_{*loader_};
  Pipeline pipeline_;
  std::int64_t skipped_ = 0;
  std::optional<Batch> batch_;
  std::exception_ptr error_;
  Clock::time_point left_loader_ = Clock::now();
};

}  // namespace hodcart::detail
