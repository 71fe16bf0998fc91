#pragma once

#include <hodcart/pool.hpp>
#include <thread>

#include "failures.hpp"
#include "mailbox.hpp"
#include "queues.hpp"
#include "sleep.hpp"
#include "spin.hpp"
#include "trace.hpp"

namespace hodcart::detail {

/// Adds to a counter that only the calling thread writes.
inline void bump(std::atomic<std::uint64_t>& counter, std::uint64_t step = 1) {
  counter.store(counter.load(std::memory_order_relaxed) + step, std::memory_order_release);
}

[[noreturn]] void throw_terminated();

struct alignas(apart) WorkerState {
  explicit WorkerState(std::size_t capacity) : bound(capacity), ends(capacity) {}

  Queue<Threads::one, Threads::one> bound;  // From the driver.
  Queue<Threads::one, Threads::one> ends;   // To the driver: callbacks and failures.

  // The worker alone writes these, after it has released the job's captures.
  alignas(apart) std::atomic<std::uint64_t> added_ended = 0;
  std::atomic<std::uint64_t> submitted_ended = 0;
  // Each of added_ended then goes into `ends` or the mailbox, or is counted here.
  alignas(apart) std::atomic<std::uint64_t> quietly_ended = 0;

  alignas(apart) std::size_t ended_in_doze = 0;
  bool submitted_first = false;
  bool is_watching = false;
  std::uint32_t era = 0;  // Of the job that is running.
  std::atomic<std::uint64_t> dropped = 0;
  Yielder yielder;
  IdleMeter idle;
  ByteMeter bytes;
  std::optional<TraceBuffer> trace;
  std::thread thread;
};

/// The workers and their queues.
class Scheduler {
 public:
  static constexpr int any_worker = -1;

  Scheduler(const PoolOptions& options, PoolId pool, std::size_t capacity);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler() { join(); }

  /// For the driver. If it throws, the task was not taken. `is_alone` says that it has seen the
  /// end of every earlier one.
  void add(int worker, Task& task, bool is_alone) {
    task.era = era_.load(std::memory_order_relaxed);
    if (is_inline_) return run_inline(task);
    if (worker != any_worker) return bind(worker, task);
    if (is_alone) {
      task.kind = Task::Kind::mailed;
      mailbox.post(task);
      return sleep_.notify_of_mail();
    }
    added_.push(task);
    sleep_.notify_any();
  }
  /// For any thread, unless it names a worker. `is_inside` lets it pass after `close`.
  void submit(int worker, Task& task, bool is_inside);

  /// Refuses submissions from outside from now on.
  void close() { is_closed_.store(true); }
  /// Drops every task that has not started, from now on.
  void start_dropping() noexcept;
  [[nodiscard]] bool is_dropping() const { return is_dropping_.load(std::memory_order_relaxed); }
  /// For any thread. Starts a new era: tasks of earlier ones are dropped instead of run.
  void cancel();
  /// Both for that worker.
  void run_awaited(int worker, PromiseBase& promise);
  [[nodiscard]] std::stop_token stop_token(int worker);
  /// For the driver, once all tasks have ended.
  void join() noexcept;

  [[nodiscard]] std::uint64_t added_ended() const;
  [[nodiscard]] std::uint64_t ended() const { return added_ended() + submitted_ended(); }
  [[nodiscard]] bool all_submitted_ended() const;

  [[nodiscard]] PoolStats stats() const;
  void trace_outside(std::string_view quoted_name, Instant start);
  /// The last of `workers` has no thread. Other threads count in it, under outsiders_mutex_.
  [[nodiscard]] WorkerState& outsiders() const { return *workers.back(); }

  const PoolId id;
  std::atomic<bool> is_dying = false;
  const std::shared_ptr<FailureLog> failures = std::make_shared<FailureLog>();
  std::vector<std::unique_ptr<WorkerState>> workers;
  DriverSleep driver_sleep;
  Mailbox mailbox;
  alignas(apart) std::atomic<bool> is_driver_waiting = false;  // Only a hint.

 private:
  void bind(int worker, Task& task);
  template <class Tasks>
  void drop_before(std::uint32_t era, Tasks& queue);
  void offer_core_to_workers() const;
  void work(int index);
  bool take(WorkerState& worker, Task& task);
  bool await_mail(const WorkerState& worker, Task& task);
  void set_watching(WorkerState& worker, bool is_watching);
  void let_driver_get_ahead(std::uint64_t streak) const;
  bool search(int index, Task& task, std::uint64_t streak);
  void run_inline(Task& task);
  void run(WorkerState& worker, Task& task) noexcept;
  void count_end(WorkerState& worker, const Task& task, Task& end) noexcept;
  [[nodiscard]] std::uint64_t submitted_ended() const;
  void publish_end(WorkerState& worker, Task::Kind kind, Task& end);

  alignas(apart) const bool is_inline_;
  const int intra_op_threads_;
  const std::size_t ends_per_doze_;
  std::atomic<bool> is_closed_ = false;
  std::atomic<bool> is_dropping_ = false;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<std::uint32_t> era_ = 0;  // Changed under outsiders_mutex_.
  const Instant started_at_ = std::chrono::steady_clock::now();
  std::atomic<Instant> joined_at_ = Instant::max();

  Queue<Threads::one, Threads::many> added_;
  Queue<Threads::many, Threads::many> submitted_;
  alignas(apart) std::atomic<std::uint64_t> submitted_count_ = 0;
  HighWater submitted_high_water_;
  alignas(apart) WorkerSleep sleep_;
  std::mutex outsiders_mutex_;
  std::stop_source stop_source_;  // Of this era. Guarded by outsiders_mutex_.
  std::mutex starting_;  // After a fork, libtorch crashes if two threads first call it at once.
  std::recursive_mutex inline_worker_;  // With 0 workers, its holder is worker 0.
};

}  // namespace hodcart::detail
