// How a worker finds jobs and runs them.

#include <pthread.h>

#include <cstdio>
#include <hodcart/detail/stack.hpp>

#include "channel_use.hpp"
#include "cpus.hpp"
#include "exit.hpp"
#include "scheduler.hpp"

namespace hodcart::detail {
namespace {

[[gnu::noinline]] void name_thread(Worker& worker) {
  std::array<char, 16> name{};  // The kernel's limit.
  std::snprintf(name.data(), name.size(), "hodcart-%d", worker.index);
  pthread_setname_np(pthread_self(), name.data());
  if (worker.trace) worker.trace->name_thread(name.data());
}

template <class Action>
void traced(Worker& worker, const Origin& origin, Action action) {
  const Instant start = worker.trace ? now() : Instant();
  action();
  if (worker.trace) worker.trace->add_job(origin.where, start);
}

enum : unsigned { bound_queue, added_queue, own_list, outside_list, other_list, queue_count };

}  // namespace

[[gnu::noinline]] void Scheduler::prepare_thread() {
  is_worker_thread = true;
  watch_for_exit_in_jobs();
  const Lock alone(starting_);
  TorchState::prepare_thread();
  ProcessCpus().release_this_thread(torch_settings_.threads);
}

// Calls would take much of a small job's time. So the functions that each job passes through are
// flattened, and their rare paths are marked noinline.
[[gnu::flatten]] void Scheduler::work(Worker& worker) {
  name_thread(worker);
  prepare_thread();
  const MklThreads mkl(torch_settings_.threads);
  const TorchState& torch = TorchState::here();
  sleep_.stop_searching([&] { return has_shared_job(); });
  std::uint64_t streak = 0;  // Tasks that were there as soon as the last had ended.
  for (Found found;;) {
    if (worker.seat.has_guests()) [[unlikely]] {
      worker.seat.wait_for_guests();
    }
    if (take(worker, found)) {
      streak = found.task ? streak + 1 : 0;
    } else if (!search(worker, found, std::exchange(streak, 0))) {
      return;
    }
    run_found(worker, found, torch);
  }
}

void Scheduler::work_as_guest(Worker& worker) {
  is_guest_thread = true;
  prepare_thread();
  const MklThreads mkl(torch_settings_.threads);
  for (Found found; !worker.seat.is_wanted() && take_for_guest(worker, found);) {
    run_found(worker, found, TorchState::here());
  }
  worker.seat.end_loan();
}

void Scheduler::run_found(Worker& worker, Found& found, const TorchState& torch) {
  const Origin& origin = found.task ? found.task.origin : found.promise->origin;
  torch.set(TorchState::modes_for(origin));
  TorchState::exchange(torch_settings_);
  if (origin.device >= 0) exchange_device(origin.device);
  worker.running.store(origin.where, std::memory_order_relaxed);
  if (found.task) {
    run(worker, found.task);
  } else if (!std::exchange(found.is_background, false)) {
    run(worker, std::move(found.promise));
  } else {
    const Instant start = now();
    run(worker, std::move(found.promise));
    background_.count_end(start);
    sleep_.notify_any([&] { return background_.can_start(); });
  }
  worker.running.store({}, std::memory_order_relaxed);
}

// It starts after the queue that it last took from, so that none starves another. That rotation
// tries one other worker's list each time.
bool Scheduler::take(Worker& worker, Found& found, bool tries_every_list) {
  found.promise = background_.take_if_due();
  if (!found.promise) [[likely]] {
    for (unsigned left = queue_count, queue = worker.next_queue; left > 0; --left) {
      const bool is_taken = take_from(queue, worker, found);
      if (++queue == queue_count) queue = 0;
      if (is_taken) return worker.next_queue = queue, true;
    }
    if ((tries_every_list || background_.can_start()) && steal(found)) return true;
    found.promise = background_.take();
  }
  return found.is_background = found.promise != nullptr;
}

// The worker's bound jobs keep their order, and so wait for its own thread. Background jobs that
// wait on channels may have used up their share of the workers.
bool Scheduler::take_for_guest(Worker& worker, Found& found) {
  if (take_from(added_queue, worker, found) || take_from(outside_list, worker, found) ||
      steal(found)) {
    return true;
  }
  found.promise = background_.list().pop();
  return found.promise != nullptr;
}

bool Scheduler::steal(Found& found) {
  for (const auto& victim : workers_) {
    found.promise = victim->submitted.pop();
    if (found.promise) return true;
  }
  return false;
}

bool Scheduler::take_from(unsigned queue, Worker& worker, Found& found) {
  if (queue == bound_queue) return worker.bound.pop(found.task);
  if (queue == added_queue) return added_.pop(found.task);
  if (queue == outside_list) {
    found.promise = submitted_.pop();
    return found.promise != nullptr;
  }
  if (queue == other_list && ++worker.next_victim == workers_.size()) worker.next_victim = 0;
  Worker& owner = queue == own_list ? worker : *workers_[worker.next_victim];
  if (!owner.submitted.has_job()) return false;
  return (found.promise = owner.submitted.pop()) != nullptr;
}

// Returns false when the pool ends.
[[gnu::noinline]] bool Scheduler::search(Worker& worker, Found& found, std::uint64_t streak) {
  sleep_.start_searching();
  many_ends_.notify_all();
  if (streak > 1) {
    const Instant until =
        now() +
        std::min(tuning::pause_per_job * static_cast<std::int64_t>(streak), tuning::spin_time / 3);
    while (now() < until) pause_processor();
  }

  // The idle meter uses the spin's readings of the clock, so that it delays no job.
  Instant latest;
  const auto hear_time = [&](Instant time) {
    if (std::exchange(latest, time) == Instant()) worker.idle.start(time);
  };
  const auto has_news = [&] {
    return worker.bound.has_task() || has_shared_job() || is_joining_.load();
  };
  bool has_slept = false;
  bool has_just_woken = false;
  const auto is_over = [&] {
    worker.ends.ring().warm_producer();
    return take(worker, found, /*tries_every_list=*/std::exchange(has_just_woken, false)) ||
           is_joining_.load();
  };
  while (!spin_until(is_over, never, hear_time)) {
    many_ends_.notify_all();
    if (worker.trace) worker.trace->flush();
    sleep_.sleep(worker.index, has_news);
    has_slept = true;
    has_just_woken = true;
    latest = now();
  }
  if (latest != Instant()) worker.idle.stop(latest);
  sleep_.stop_searching([&] { return has_shared_job(); }, has_slept);
  return found.task || found.promise;
}

[[gnu::noinline]] void Scheduler::drop_task(Task& task) noexcept {
  const FailingJob failing(nullptr, nullptr, /*is_failure=*/false);
  task.reset();
}

void Scheduler::run(Worker& worker, Task& task) noexcept {
  const RunningJob running(*this, worker, task.origin, &task, nullptr);
  Task end;
  try {
    if (task.origin.era == era()) {
      traced(worker, task.origin, [&] { task.run(end); });
    } else {
      worker.dropped.fetch_add(1);
      drop_task(task);
    }
    task.reset();
    end.origin.where = task.origin.where;
    if (end) worker.ends.push(end);
  } catch (...) {
    const bool is_failure = running.is_failing();
    {
      const FailingJob failing(&running, std::current_exception(), is_failure);
      task.reset();
      end.reset();
    }
    if (is_failure) failures_.add({std::current_exception(), task.origin.where});
  }
  if (task.is_submitted) return count_submitted_end(worker, nullptr);
  worker.added_ended.fetch_add(1);
  notify_of_end(worker);
}

void Scheduler::run(Worker& worker, SharedPromise job) noexcept {
  const RunningJob running(*this, worker, job->origin, nullptr, job.get());
  if (job->claim()) run_claimed(running, *job);
  if (job->was_dropped()) worker.dropped.fetch_add(1);
  job.reset();  // If its future is gone, this reports its failure.
  count_submitted_end(worker, nullptr);
}

void Scheduler::run_claimed(const RunningJob& running, PromiseBase& job) noexcept {
  if (job.origin.era != era() && job.kind != JobKind::posted) return job.drop();
  traced(running.worker, job.origin, [&] { job.run(running); });
}

// The waiter's own end is still to come, so nobody needs to be told of this one.
void Scheduler::run_awaited(const RunningJob& waiter, const SharedPromise& job) {
  with_enough_stack([&] {
    if (!job->claim()) return;
    const bool was_queued = JobList::remove(*job);
    const NestedTorchState torch(job->origin, torch_settings_);
    const RunningJob running(*this, waiter.worker, job->origin, nullptr, job.get());
    run_claimed(running, *job);
    if (was_queued && job->was_dropped()) waiter.worker.dropped.fetch_add(1);
    if (was_queued) bump(waiter.worker.submitted_ended);
  });
}

template <class Job>
void Scheduler::run_inline(Job& job, const Origin& origin) noexcept {
  const std::lock_guard lock(inline_worker_);
  TorchState::prepare_thread();
  const MklThreads mkl(torch_settings_.threads);
  const NestedTorchState torch(origin, torch_settings_);
  Worker& worker = *workers_.front();
  const bool was_idle = worker.idle.is_running();
  if (was_idle) worker.idle.stop(now());
  run(worker, job);
  if (was_idle) worker.idle.start(now());
}

[[gnu::noinline]] void Scheduler::run_inline(Task& task) noexcept { run_inline(task, task.origin); }
[[gnu::noinline]] void Scheduler::run_inline(const SharedPromise& job) noexcept {
  with_enough_stack([&] { run_inline(job, job->origin); });
}

}  // namespace hodcart::detail
