#pragma once

#include <hodcart/detail/promise.hpp>

namespace hodcart::detail {

class ChannelUses;
class Scheduler;
struct Worker;

inline constinit thread_local bool is_worker_thread = false;

/// Marks this thread as running a job, until the job's captures are gone. These nest when a wait
/// runs a job, and when a job uses a pool of 0 workers.
class RunningJob {
 public:
  RunningJob(Scheduler& owner, Worker& runner, const Origin& added, Task* own_task,
             PromiseBase* result);
  RunningJob(const RunningJob&) = delete;
  RunningJob& operator=(const RunningJob&) = delete;
  ~RunningJob() {
    if (channels != nullptr) [[unlikely]] {
      forget_channels();
    }
    innermost_ = outer;
  }

  static const RunningJob* innermost() { return innermost_; }
  /// Null unless this thread is in a job of that pool.
  static const RunningJob* of(PoolId id) {
    const RunningJob* job = innermost_;
    while (job != nullptr && job->pool != id) job = job->outer;
    return job;
  }

  /// The job that this thread took as a worker, or null if it is no worker.
  static const RunningJob* of_worker();

  [[nodiscard]] std::source_location where() const {
    return task != nullptr ? task->origin.where : promise->origin.where;
  }
  /// Whether the address is that of one of its captures or local variables.
  [[nodiscard]] bool owns(const void* address) const;
  [[nodiscard]] bool is_stop_requested() const;
  /// Whether the exception that is being handled is a failure, and not the job's answer to a stop.
  [[nodiscard]] bool is_failing() const noexcept;

  Scheduler& scheduler;
  Worker& worker;
  const PoolId pool;
  const std::uint32_t era;
  const std::uint64_t serial;  // It rises with each job that its worker starts.
  Task* const task;            // Null for a job from `submit`.
  PromiseBase* const promise;  // Null for a job from `addjob`.
  const RunningJob* const outer;
  mutable ChannelUses* channels = nullptr;  // It owns them.
  mutable bool knows_its_worker = false;

 private:
  void forget_channels() const noexcept;

  static inline constinit thread_local const RunningJob* innermost_ = nullptr;
};

}  // namespace hodcart::detail
