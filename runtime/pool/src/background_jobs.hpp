#pragma once

#include "job_list.hpp"
#include "spin.hpp"

namespace hodcart::detail {

/// The jobs of `Pool::background`, and the rule for when one may start.
///
/// They take all workers but one when nothing else waits. Once they have been passed over for
/// `long_while`, one of them at a time goes ahead, and the others then get as long as it
/// took. So a busy pool gives them up to half of one worker.
class BackgroundJobs {
 public:
  explicit BackgroundJobs(int workers) : most_running_(std::max(workers - 1, 1)) {}

  JobList& list() { return list_; }
  [[nodiscard]] bool can_start() const {
    return list_.has_job() && running_.load() < most_running_;
  }

  /// For a worker that has found no other job. Call `count_end` after a job from either of these.
  SharedPromise take() noexcept { return can_start() ? take_if_fewer(most_running_) : nullptr; }

  /// For a worker that is about to look for other jobs.
  SharedPromise take_if_due() noexcept {
    if (!list_.has_job() || running_.load() != 0) return nullptr;
    Instant due = due_.load();
    if (due != never) return now() >= due ? take_if_fewer(1) : nullptr;
    due_.compare_exchange_strong(due, now() + tuning::long_while);
    return nullptr;
  }

  void count_end(Instant start) noexcept {
    const Instant end = now();
    const bool went_ahead = start >= due_.load();
    due_.store(went_ahead && list_.has_job() ? end + (end - start) : never);
    running_.fetch_sub(1);
  }

 private:
  SharedPromise take_if_fewer(int limit) noexcept {
    const Lock lock(taking_);
    SharedPromise job = running_.load() < limit ? list_.pop() : nullptr;
    if (job) running_.fetch_add(1);
    return job;
  }

  JobList list_;
  const int most_running_;
  Mutex taking_;
  std::atomic<int> running_ = 0;  // Raised under taking_.
  std::atomic<Instant> due_ = never;
};

}  // namespace hodcart::detail
