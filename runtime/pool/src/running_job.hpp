#pragma once

#include <hodcart/detail/promise.hpp>

namespace hodcart::detail {

class Scheduler;
struct Worker;

/// Marks this thread as running a job, until the job's captures are gone. These nest when a wait
/// runs a job, and when a job uses a pool of 0 workers.
class RunningJob {
 public:
  RunningJob(Scheduler& owner, Worker& runner, const Origin& added, PromiseBase* result);
  RunningJob(const RunningJob&) = delete;
  RunningJob& operator=(const RunningJob&) = delete;
  ~RunningJob() { innermost_ = outer; }

  static const RunningJob* innermost() { return innermost_; }
  /// Null unless this thread is in a job of that pool.
  static const RunningJob* of(PoolId id) {
    const RunningJob* job = innermost_;
    while (job != nullptr && job->pool != id) job = job->outer;
    return job;
  }

  [[nodiscard]] bool is_stop_requested() const;
  /// Whether the exception that is being handled is a failure, and not the job's answer to a stop.
  [[nodiscard]] bool is_failing() const noexcept;

  Scheduler& scheduler;
  Worker& worker;
  const PoolId pool;
  const std::uint32_t era;
  const std::uint64_t serial;  // It rises with each job that its worker starts.
  PromiseBase* const promise;  // Null for a job from `addjob`.
  const RunningJob* const outer;

 private:
  static inline constinit thread_local const RunningJob* innermost_ = nullptr;
};

}  // namespace hodcart::detail
