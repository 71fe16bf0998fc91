#pragma once

#include <future>
#include <hodcart/pool.hpp>
#include <list>
#include <thread>

#include "background_jobs.hpp"
#include "failures.hpp"
#include "running_job.hpp"
#include "submitted_jobs.hpp"
#include "torch_state.hpp"
#include "worker.hpp"
#include "worker_sleep.hpp"

namespace hodcart::detail {

inline constexpr std::size_t sharing_capacity = 1024;

[[noreturn]] void throw_terminated();

/// The workers and their queues. Any thread may call it, unless a comment names one.
/// scheduler.cpp takes jobs in, and worker_loop.cpp runs them.
class Scheduler {
 public:
  static constexpr int any_worker = -1;

  Scheduler(const PoolOptions& options, PoolId pool, std::size_t capacity, std::size_t ring_size);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler() { join(); }

  /// For the driver. If it throws, the task was not taken.
  void add(int worker, Task& task) {
    task.origin.era = era();
    if (is_inline_) return run_inline(task);
    if (worker != any_worker) return bind(worker, task);
    added_.push(task);
    sleep_.notify_any([&] { return added_.has_task(); });
  }
  /// For the driver, whose promise then runs on that worker.
  void submit_bound(int worker, const SharedPromise& job);
  /// Returns false once the pool is closed, unless its own job or `is_driver` asks.
  [[nodiscard]] bool submit(const SharedPromise& job, bool is_driver) noexcept;

  /// For a job of this pool. Runs another, unless that has started.
  void run_awaited(const RunningJob& waiter, const SharedPromise& job);
  /// Takes a job that the caller has ended out of its queue.
  void withdraw(PromiseBase& job) noexcept;

  /// Starts a new era: jobs of earlier ones are dropped instead of run.
  void cancel();
  /// Asks every job to stop, from now on, but drops none.
  void request_stops() noexcept;
  [[nodiscard]] std::uint32_t era() const { return era_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool is_stop_requested(std::uint32_t of_era) const {
    return of_era != era_.load() || are_stops_requested_.load();
  }
  [[nodiscard]] std::stop_token stop_token(std::uint32_t of_era);
  /// Whether this thread is in a job of the pool, or is dropping one.
  [[nodiscard]] bool is_inside() const;

  /// Refuses submissions from outside from now on.
  void close() { is_closed_.store(true); }
  void mark_dying() { is_dying_.store(true); }
  [[nodiscard]] bool is_dying() const { return is_dying_.load(); }
  /// For the driver, once all jobs have ended.
  void join() noexcept;
  /// For a job that has called `exit`: another thread goes on as its worker.
  void replace_thread(const RunningJob& job);

  /// A guest's thread would lack what `init` has given a worker's own.
  [[nodiscard]] bool takes_guests() const { return !has_init_; }
  [[nodiscard]] bool has_job_for_guest();
  /// Starts a guest in the worker's seat, unless that has been used since it was inspected.
  bool lend(Worker& worker, std::uint64_t inspected);

  [[nodiscard]] std::uint64_t added_ended() const;
  [[nodiscard]] std::uint64_t submitted_unended() const;
  /// Any end notifies the first. The second waits for many, or for a worker with nothing to do.
  [[nodiscard]] Signal& any_end() { return any_end_; }
  [[nodiscard]] Signal& many_ends() { return many_ends_; }

  [[nodiscard]] PoolId id() const { return id_; }
  [[nodiscard]] bool is_inline() const { return is_inline_; }
  [[nodiscard]] std::uint64_t seed() const { return seed_; }
  [[nodiscard]] bool has_idle_worker() const { return sleep_.has_idle_worker(); }
  [[nodiscard]] FailureLog& failures() { return failures_; }
  /// The last stands for the threads outside.
  [[nodiscard]] std::span<const std::unique_ptr<Worker>> workers() const { return workers_; }
  [[nodiscard]] PoolStats stats() const;
  void count_bytes(const Writer& writer) const { outside().bytes.add(writer); }
  void trace_outside(std::string_view quoted_name, Instant start);

 private:
  /// A job from any queue.
  struct Found {
    Task task;
    SharedPromise promise;
    bool is_background = false;
  };

  [[nodiscard]] Worker& outside() const { return *workers_.back(); }
  static void drop_task(Task& task) noexcept;
  void bind(int worker, Task& task);
  void count_submission(Worker& submitter) noexcept;
  void count_submitted_end(Worker& worker, const PromiseBase* job) noexcept;
  void notify_of_end(Worker& worker) noexcept;
  [[nodiscard]] bool has_shared_job() const;

  void prepare_thread();
  void work(Worker& worker);
  void work_as_guest(Worker& worker);
  void run_found(Worker& worker, Found& found, const TorchState& torch);
  bool take(Worker& worker, Found& found, bool tries_every_list = true);
  bool take_for_guest(Worker& worker, Found& found);
  bool steal(Found& found);
  bool take_from(unsigned queue, Worker& worker, Found& found);
  bool search(Worker& worker, Found& found, std::uint64_t streak);
  void run(Worker& worker, Task& task) noexcept;
  void run(Worker& worker, SharedPromise job) noexcept;
  void run_claimed(const RunningJob& running, PromiseBase& job) noexcept;
  template <class Job>
  void run_inline(Job& job, const Origin& origin) noexcept;
  void run_inline(Task& task) noexcept;
  void run_inline(const SharedPromise& job) noexcept;

  const PoolId id_;
  const bool is_inline_;
  const bool has_init_;
  const std::uint64_t seed_;
  const TorchState::Settings torch_settings_;
  const std::size_t ends_per_nap_;
  const Instant started_at_ = now();
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<std::thread> threads_;  // The driver's.
  std::atomic<Instant> joined_at_ = never;
  std::atomic<bool> is_closed_ = false;
  std::atomic<bool> is_dying_ = false;
  std::atomic<bool> is_joining_ = false;
  std::atomic<bool> are_stops_requested_ = false;
  std::atomic<std::uint32_t> era_ = 0;  // Changed under mutex_.

  TaskQueue<SharedTaskRing> added_;
  SubmittedJobs submitted_;
  BackgroundJobs background_;
  alignas(cache_line_pair) WorkerSleep sleep_;
  alignas(cache_line_pair) Signal any_end_;
  Signal many_ends_;
  alignas(cache_line_pair) FailureLog failures_;

  Mutex mutex_;  // It also guards the trace of the threads outside.
  std::stop_source stop_source_ HODCART_GUARDED_BY(mutex_);  // Of this era.
  std::list<std::future<void>> guests_ HODCART_GUARDED_BY(mutex_);
  Mutex starting_;  // After a fork, libtorch crashes if two threads first call it at once.
  std::recursive_mutex inline_worker_;  // With 0 workers, its holder is worker 0.
};

}  // namespace hodcart::detail
