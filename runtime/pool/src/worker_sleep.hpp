#pragma once

// How workers go to sleep and are woken. They are busy, searching or asleep.
//
// A producer publishes a job and then looks at the counts; a worker changes the counts and then
// looks for jobs. All of these steps are sequentially consistent, so one of the two sees the other.
// No job that may start is left waiting beside a sleeping worker:
//
// 1. A producer that sees no sleeper does nothing. A worker that lies down later looks once more,
//    sees the job, and gets up.
// 2. One that sees a sleeper and no searcher wakes a worker, which searches when it gets up.
// 3. One that sees a searcher leaves the job to the searchers. The last of them to stop looks at
//    the queues: on its way to sleep it acts as in 1, and on its way to another job as a producer.
// 4. A job for one worker wakes that worker, whoever is searching.
//
// No lock is shared: whoever clears a worker's flag wakes it. A worker that was woken and leaves
// jobs behind wakes two more, so that many get up in the time of a few.
//
// tests/model/worker_sleep.pml checks this. Change the two together.

#include <hodcart/detail/ring.hpp>
#include <hodcart/detail/signal.hpp>
#include <vector>

namespace hodcart::detail {

class WorkerSleep {
 public:
  /// A worker is searching while its thread starts.
  explicit WorkerSleep(int workers);

  /// For producers, after publishing a job. `has_job` spares a wake-up if it was taken already.
  template <class Check>
  void notify_any(Check has_job) {
    if (sleeping_.load() != 0 && searching_.load() == 0 && has_job()) wake_any();
  }
  void notify(int worker) {
    // A write, because a worker's own queue publishes with no more than a release.
    if (alarms_[worker].is_asleep.fetch_add(0) != 0) wake(worker);
  }

  void start_searching() { searching_.fetch_add(1); }
  template <class Check>
  void stop_searching(Check has_job, bool has_slept = false) {
    prefetch_to_write(&searching_);  // While the job's slot is being given back.
    const bool was_last = searching_.fetch_sub(1) == 1;
    if (has_slept) {
      for (int more = 0; more < 2 && sleeping_.load() != 0 && has_job(); ++more) wake_any();
    } else if (was_last) {
      notify_any(has_job);
    }
  }
  /// For a searching worker, which is searching again when this returns.
  void sleep(int worker, Condition has_news);

  [[nodiscard]] bool has_idle_worker() const { return searching_.load() + sleeping_.load() != 0; }

 private:
  struct alignas(cache_line_pair) Alarm {
    std::atomic<int> is_asleep = 0;
    std::atomic<bool> has_rung = false;  // Only once the counts have it as a searcher again.
    Signal bell;
  };

  /// Returns false if it was awake, or another thread is waking it.
  bool wake(int worker);
  void wake_any();

  std::vector<Alarm> alarms_;
  std::atomic<int> sleeping_ = 0;
  alignas(cache_line_pair) std::atomic<int> searching_ = 0;
};

}  // namespace hodcart::detail
