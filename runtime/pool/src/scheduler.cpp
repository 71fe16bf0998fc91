#include "scheduler.hpp"

#include <pthread.h>

#include <cstdio>
#include <hodcart/detail/describe.hpp>

#include "job_context.hpp"
#include "process.hpp"

namespace hodcart::detail {
namespace {

// Rings take memory in proportion, and a larger one gains nothing: the overflow takes the rest.
constexpr std::size_t largest_ring = 4096;
constexpr std::size_t submit_ring = 1024;

struct Rethrow {
  void operator()(Task& /*end*/) const { std::rethrow_exception(exception); }
  std::exception_ptr exception;
};

[[gnu::noinline]] void name_thread(int worker, std::optional<TraceBuffer>& trace) {
  std::array<char, 16> name{};  // The kernel's limit.
  std::snprintf(name.data(), name.size(), "hodcart-%d", worker);
  pthread_setname_np(pthread_self(), name.data());
  if (trace) trace->name_thread(name.data());
}

}  // namespace

void throw_terminated() { fail("cannot add a job: the pool was terminated"); }

Scheduler::Scheduler(const PoolOptions& options, PoolId pool, std::size_t capacity)
    : id(pool),
      is_inline_(options.workers == 0),
      intra_op_threads_(options.intra_op_threads),
      // Only as many workers run at once as there are cores.
      ends_per_doze_(capacity / 2 /
                     std::max(std::min(options.workers, cpus_in_affinity_mask()), 1)),
      added_(std::min(capacity, largest_ring)),
      submitted_(submit_ring),
      sleep_(options.workers) {
  const std::shared_ptr<TraceFile> trace = TraceFile::open(options.trace);
  workers.resize(std::max(options.workers, 1) + 1);
  for (auto& worker : workers) {
    worker = std::make_unique<WorkerState>(std::min(capacity, largest_ring));
    if (trace) worker->trace.emplace(trace);
  }
  if (is_inline_) workers.front()->idle.start(started_at_);
  for (int index = 0; index < options.workers; ++index) {
    try {
      workers[index]->thread = std::thread(&Scheduler::work, this, index);
    } catch (const std::exception& error) {
      join();
      fail("cannot start worker ", index, " of ", options.workers, ": ", error.what());
    }
  }
}

void Scheduler::join() noexcept {
  is_stopping_.store(true);
  for (int index = 0; index < std::ssize(workers); ++index) {
    if (workers[index]->thread.joinable()) sleep_.notify(index);
  }
  for (const auto& worker : workers) {
    if (worker->thread.joinable()) worker->thread.join();
  }
  const Instant now = std::chrono::steady_clock::now();
  if (joined_at_.load() == Instant::max()) joined_at_.store(now);
  const std::scoped_lock lock(inline_worker_, outsiders_mutex_);
  for (const auto& worker : workers) {
    if (worker->idle.is_running()) worker->idle.stop(now);
    if (worker->trace) worker->trace->flush();
  }
}

void Scheduler::cancel() {
  std::stop_source old;
  std::unique_lock lock(outsiders_mutex_);
  std::swap(old, stop_source_);
  const std::uint32_t era = era_.fetch_add(1) + 1;
  lock.unlock();
  old.request_stop();

  drop_before(era, submitted_);
  drop_before(era, mailbox);
  drop_before(era, added_);
}

void Scheduler::start_dropping() noexcept {
  is_dropping_.store(true);
  std::unique_lock lock(outsiders_mutex_);
  std::stop_source current = stop_source_;
  lock.unlock();
  current.request_stop();
}

template <class Tasks>
void Scheduler::drop_before(std::uint32_t era, Tasks& queue) {
  Task none;
  for (Task task; queue.pop(task);) {
    // A task that was added since marks the end of the old ones. Any thread may push to submitted_,
    // and a task's kind, not its queue, says how it ends.
    if (static_cast<std::int32_t>(task.era - era) >= 0) {
      try {
        submitted_.push(task);
        return sleep_.notify_any();
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
        // With no room for it, it is dropped and counted like the others.
      }
    }
    task.reset();
    const std::lock_guard lock(outsiders_mutex_);
    bump(outsiders().dropped);
    count_end(outsiders(), task, none);
  }
}

// Had it been added before the last `cancel`, that would have dropped it.
void Scheduler::run_awaited(int worker, PromiseBase& promise) {
  const WorkerScope scope(*this, id, worker);
  const std::uint32_t waiters_era = std::exchange(workers[worker]->era, era_.load());
  promise.run();
  workers[worker]->era = waiters_era;
}

std::stop_token Scheduler::stop_token(int worker) {
  const std::lock_guard lock(outsiders_mutex_);
  if (workers[worker]->era == era_.load()) return stop_source_.get_token();
  std::stop_source stopped;
  stopped.request_stop();
  return stopped.get_token();
}

void Scheduler::trace_outside(std::string_view quoted_name, Instant start) {
  if (!outsiders().trace) return;
  const std::lock_guard lock(outsiders_mutex_);
  outsiders().trace->add_span(quoted_name, start);
}

void Scheduler::bind(int worker, Task& task) {
  workers[worker]->bound.push(task);
  sleep_.notify(worker);
}

void Scheduler::submit(int worker, Task& task, bool is_inside) {
  task.kind = Task::Kind::submitted;
  task.era = era_.load(std::memory_order_relaxed);
  // Counted before the test, so that `terminate` either waits for this task or has refused it.
  submitted_high_water_.note(submitted_count_.fetch_add(1) + 1, [&] { return submitted_ended(); });
  try {
    if (is_closed_.load() && !is_inside) throw_terminated();
    if (is_inline_) return run_inline(task);
    if (worker != any_worker) return bind(worker, task);
    // Before the push: once the task has run, the pool's owner may destroy it.
    if (submitted_.is_overflowing() && !is_inside) offer_core_to_workers();
    submitted_.push(task);
  } catch (...) {
    submitted_count_.fetch_sub(1);
    driver_sleep.notify_end();
    throw;
  }
  sleep_.notify_any();
}

// A submitter that is far ahead may be on a core that a worker needs. Yielding it keeps the backlog
// small, which spares each job a cache miss and its share of a page fault. That is nothing to
// longer jobs, so a yield in which few of them end is followed by ten times as long without one.
void Scheduler::offer_core_to_workers() const {
  constexpr unsigned submits_per_yield = 32;
  constexpr auto small_job = std::chrono::microseconds(4);
  static constinit thread_local unsigned submits = 0;
  static constinit thread_local Instant rest_until;
  if (++submits % submits_per_yield != 0) return;
  const Instant start = std::chrono::steady_clock::now();
  if (start < rest_until) return;
  const std::uint64_t ended_before = submitted_ended();
  std::this_thread::yield();
  const Instant back = std::chrono::steady_clock::now();
  if (std::cmp_less(submitted_ended() - ended_before, (back - start) / small_job)) {
    rest_until = back + 10 * (back - start);
  }
}

std::uint64_t Scheduler::added_ended() const {
  std::uint64_t ended = 0;
  for (const auto& worker : workers) ended += worker->added_ended.load(std::memory_order_acquire);
  return ended;
}

std::uint64_t Scheduler::submitted_ended() const {
  std::uint64_t ended = 0;
  for (const auto& worker : workers) {
    ended += worker->submitted_ended.load(std::memory_order_acquire);
  }
  return ended;
}

// Ends are read first: a job that has ended has counted every job that it submitted.
bool Scheduler::all_submitted_ended() const {
  const std::uint64_t ended = submitted_ended();
  return ended == submitted_count_.load();
}

// Calls would take much of a small job's time. So the functions that each job passes through are
// flattened, and their rare paths are marked noinline.
[[gnu::flatten]] void Scheduler::work(int index) {
  WorkerState& worker = *workers[index];
  name_thread(index, worker.trace);
  const WorkerScope scope(*this, id, index);
  std::unique_lock alone(starting_);
  const IntraOpScope intra_op(intra_op_threads_);
  alone.unlock();
  c10::AutogradState& autograd = c10::AutogradState::get_tls_state();
  std::uint64_t streak = 0;  // Added tasks that were there as soon as the last had ended.
  for (Task task;;) {
    if (take(worker, task) || await_mail(worker, task)) {
      streak = task.kind == Task::Kind::added ? streak + 1 : 0;
    } else if (!search(index, task, std::exchange(streak, 0))) {
      break;
    }
    set_watching(worker, task.kind == Task::Kind::mailed);
    if (task.origin.inference_mode()) [[unlikely]] {
      const ModeScope modes(task.origin);
      run(worker, task);
    } else {
      autograd.set_grad_mode(task.origin.grad_mode());
      run(worker, task);
    }
  }
}

// Submitted tasks get every other turn, so that neither kind starves the other.
bool Scheduler::take(WorkerState& worker, Task& task) {
  worker.submitted_first = !worker.submitted_first;
  if (worker.submitted_first && submitted_.pop(task)) return true;
  if (worker.bound.pop(task)) return true;
  // A task in the mailbox is older than any in the queue.
  if (added_.pop(task, [&] { return !mailbox.has_task(); }) || mailbox.pop(task)) return true;
  return !worker.submitted_first && submitted_.pop(task);
}

// A driver that has sent one lone job is likely to send the next at once.
bool Scheduler::await_mail(const WorkerState& worker, Task& task) {
  return worker.is_watching && poll_briefly([&] { return mailbox.pop(task); });
}

void Scheduler::set_watching(WorkerState& worker, bool is_watching) {
  if (is_watching == worker.is_watching) [[likely]] {
    return;
  }
  worker.is_watching = is_watching;
  is_watching ? sleep_.start_watching() : sleep_.stop_watching([&] { return mailbox.has_task(); });
}

// Right behind the driver, a worker would pass each slot's cache line to and fro with it, which
// halves the rate of small jobs. So one that has caught up with a streak of them looks away
// briefly.
void Scheduler::let_driver_get_ahead(std::uint64_t streak) const {
  constexpr auto for_each_job = std::chrono::nanoseconds(100);
  constexpr std::uint64_t most_jobs = 100;
  const Instant until = std::chrono::steady_clock::now() +
                        for_each_job * static_cast<int>(std::min(streak, most_jobs));
  while (!is_driver_waiting.load(std::memory_order_relaxed) &&
         std::chrono::steady_clock::now() < until) {
    pause_processor();
  }
}

[[gnu::noinline]] bool Scheduler::search(int index, Task& task, std::uint64_t streak) {
  WorkerState& worker = *workers[index];
  const auto has_shared_task = [&] {
    return mailbox.has_task() || added_.has_task() || submitted_.has_task();
  };
  const auto is_stopping = [&] { return is_stopping_.load(std::memory_order_acquire); };

  if (streak > 0) let_driver_get_ahead(streak);
  driver_sleep.end_doze();
  sleep_.start_searching();
  // The idle meter uses the spin's readings of the clock, so that it delays no job.
  Instant latest;
  const auto hear_time = [&](Instant now) {
    if (std::exchange(latest, now) == Instant()) worker.idle.start(now);
  };
  const auto count_jobs = [&] { return ended(); };
  Instant::duration slept{};
  while (!spin_until(
      worker.yielder, [&] { return take(worker, task) || is_stopping(); }, count_jobs, hear_time)) {
    driver_sleep.end_doze();
    set_watching(worker, false);
    if (worker.trace) worker.trace->flush();
    sleep_.sleep(index,
                 [&] { return worker.bound.has_task() || has_shared_task() || is_stopping(); });
    const Instant woken = std::chrono::steady_clock::now();
    slept += woken - std::exchange(latest, woken);
  }
  worker.yielder.note_sleep(slept);
  if (latest != Instant()) worker.idle.stop(latest);
  sleep_.stop_searching(has_shared_task);
  return static_cast<bool>(task);
}

[[gnu::noinline]] void Scheduler::run_inline(Task& task) {
  const std::lock_guard lock(inline_worker_);
  const WorkerScope scope(*this, id, 0);
  const IntraOpScope intra_op(intra_op_threads_);
  const ModeScope modes(task.origin);
  WorkerState& worker = *workers.front();
  const bool was_idle = worker.idle.is_running();
  const std::uint32_t outer_era = worker.era;
  if (was_idle) worker.idle.stop(std::chrono::steady_clock::now());
  run(worker, task);
  if (was_idle) worker.idle.start(std::chrono::steady_clock::now());
  worker.era = outer_era;
}

void Scheduler::run(WorkerState& worker, Task& task) noexcept {
  const Instant start = worker.trace ? std::chrono::steady_clock::now() : Instant();
  const bool is_wanted = task.era == era_.load(std::memory_order_relaxed) && !is_dropping();
  worker.era = task.era;
  Task end;
  try {
    is_wanted ? task.run(end) : bump(worker.dropped);
  } catch (...) {
    failures->expect();
    end.emplace<Rethrow>(std::current_exception());
    end.kind = Task::Kind::failure;
  }
  task.reset();
  if (worker.trace && is_wanted) worker.trace->add_job(task.origin.where, start);
  count_end(worker, task, end);
}

void Scheduler::count_end(WorkerState& worker, const Task& task, Task& end) noexcept {
  if (task.kind == Task::Kind::submitted) {
    bump(worker.submitted_ended);
  } else {
    bump(worker.added_ended);
    end.origin.where = task.origin.where;
    publish_end(worker, task.kind, end);
  }
  if (driver_sleep.notify_end() == DriverSleep::Depth::dozing &&
      ++worker.ended_in_doze >= ends_per_doze_) {
    worker.ended_in_doze = 0;
    driver_sleep.end_doze();
  }
}

void Scheduler::publish_end(WorkerState& worker, Task::Kind kind, Task& end) {
  // The driver looks in the mailbox first, so an end there would pass those that are queued.
  if (kind == Task::Kind::mailed && !worker.ends.has_task()) return mailbox.answer(end);
  try {
    if (end) return worker.ends.push(end);
  } catch (const std::bad_alloc&) {
    if (end.kind != Task::Kind::failure) failures->expect();
    failures->add({std::current_exception(), end.origin.where});
    end.reset();
  }
  bump(worker.quietly_ended);
}

}  // namespace hodcart::detail
