// Waiting for promises, and cancelling them.

#include <hodcart/detail/describe.hpp>
#include <list>
#include <ranges>

#include "held_pool.hpp"
#include "stalls.hpp"
#include "watch.hpp"

namespace hodcart::detail {
namespace {

bool block(PromiseBase& promise, Instant deadline = never) {
  const auto holds = [&] { return promise.is_ready(); };
  if (spin_until(holds, deadline)) return true;
  Signal signal;
  const PromiseBase::Watch watch(promise, signal);
  while (!holds() && now() < deadline)
    sleep_in_wait(signal, holds, {.pool = promise.pool, .deadline = deadline});
  return holds();
}

bool can_run_here(const PromiseBase& promise) {
  return promise.kind != JobKind::gather && !promise.is_started() && promise.is_runnable() &&
         RunningJob::of(promise.pool) != nullptr;
}

void run_if_unstarted(const SharedPromise& promise) {
  if (!can_run_here(*promise)) return;
  const RunningJob& waiter = *RunningJob::of(promise->pool);
  waiter.scheduler.run_awaited(waiter, promise);
}

// First whatever can run, so that a source that runs elsewhere holds up no other.
void run_with_sources(const SharedPromise& last) {
  const std::vector<SharedPromise> all = PromiseBase::with_sources(last);
  for (const SharedPromise& promise : all | std::views::reverse) run_if_unstarted(promise);
  for (const SharedPromise& promise : all | std::views::reverse) {
    // Its sources are ready, but whoever ended the last of them has yet to count that.
    while (!promise->is_runnable()) std::this_thread::yield();
    run_if_unstarted(promise);
    block(*promise);
  }
}

// A job that waits for any of several would rather stay free, since it might pick the slowest.
void run_one_if_stuck(std::span<const SharedPromise> promises) {
  SharedPromise unstarted;
  for (const SharedPromise& last : promises) {
    for (const SharedPromise& promise : PromiseBase::with_sources(last)) {
      if (promise->is_started() && !promise->is_ready()) return;
      if (!unstarted && can_run_here(*promise)) unstarted = promise;
    }
  }
  if (!unstarted) return;
  const bool is_left_to_others = unstarted->kind != JobKind::background &&
                                 RunningJob::of(unstarted->pool)->scheduler.has_idle_worker();
  if (!is_left_to_others) run_if_unstarted(unstarted);
}

void withdraw(PromiseBase& promise) noexcept {
  if (const HeldPool pool(promise.pool); pool.scheduler != nullptr)
    pool.scheduler->withdraw(promise);
}

}  // namespace

void wait(const SharedPromise& promise) {
  if (promise->is_ready()) return;
  refuse_inherited(*promise);
  if (RunningJob::innermost() != nullptr) {
    promise->has_sources() ? run_with_sources(promise) : run_if_unstarted(promise);
  }
  if (!promise->is_ready()) block(*promise);
}

bool wait_until(const SharedPromise& promise, Instant deadline) {
  if (promise->is_ready()) return true;
  refuse_inherited(*promise);
  return block(*promise, deadline);
}

// A search goes on from the last find. While it goes round, more jobs end, and each of those is
// then found in a few steps.
std::size_t wait_any(std::size_t count,
                     c10::function_ref<const SharedPromise&(std::size_t)> promise_at,
                     std::size_t first) {
  std::size_t found = first < count ? first : 0;
  const auto is_any_ready = [&] {
    for (std::size_t left = count; left > 0; --left) {
      if (const SharedPromise& promise = promise_at(found); promise && promise->is_ready())
        return true;
      found = found + 1 == count ? 0 : found + 1;
    }
    return false;
  };
  if (is_any_ready()) return found;

  std::vector<SharedPromise> promises;
  for (std::size_t i = 0; i < count; ++i) {
    if (promise_at(i)) promises.push_back(promise_at(i));
  }
  if (promises.empty()) fail("wait_any needs at least one Future that has a job");
  for (const SharedPromise& promise : promises) refuse_inherited(*promise);
  const bool is_in_job = RunningJob::innermost() != nullptr;
  if (is_in_job) run_one_if_stuck(promises);
  if (spin_until(is_any_ready)) return found;

  Signal signal;
  std::list<PromiseBase::Watch> watches;
  for (const SharedPromise& promise : promises) watches.emplace_back(*promise, signal);
  for (;;) {
    if (is_in_job) run_one_if_stuck(promises);
    sleep_in_wait(signal, is_any_ready,
                  {.pool = promises.front()->pool,
                   .deadline = is_in_job ? now() + tuning::short_nap : never});
    if (is_any_ready()) return found;
  }
}

// All are marked before any is stopped, or its worker would go on to the next.
void cancel(const SharedPromise& promise) {
  if (promise->is_ready()) return;
  refuse_inherited(*promise);
  const std::vector<SharedPromise> jobs = PromiseBase::with_sources(promise);
  for (const SharedPromise& job : jobs) job->forbid_start();
  for (const SharedPromise& job : jobs) {
    job->request_stop();
    if (!job->is_runnable() || !job->claim()) continue;
    job->drop();
    withdraw(*job);
  }
}

void abandon(const SharedPromise& promise) noexcept {
  if (is_inherited(promise->pool)) return;
  if (promise->claim()) {
    promise->discard();
    withdraw(*promise);
  } else {
    block(*promise);
    promise->take_failure();
  }
}

void refuse_inherited(const PromiseBase& promise) {
  if (is_inherited(promise.pool)) throw_inherited();
}

std::shared_ptr<const Profile> prepare_continuation(const PromiseBase& source) {
  refuse_inherited(source);
  const TorchState& torch = TorchState::here();
  return torch.is_profiled() ? torch.profile() : nullptr;
}

void throw_empty_future() { fail("this Future has no job: its result was taken, or it was moved"); }

}  // namespace hodcart::detail
