// Waiting for promises, and cancelling them.

#include <hodcart/detail/describe.hpp>
#include <list>
#include <ranges>

#include "pool_registry.hpp"
#include "pool_state.hpp"
#include "watch.hpp"

namespace hodcart::detail {
namespace {

bool block(PromiseBase& promise, Instant deadline = never) {
  const auto holds = [&] { return promise.is_ready(); };
  if (spin_until(holds, deadline)) return true;
  Signal signal;
  const PromiseBase::Watch watch(promise, signal);
  while (!holds() && now() < deadline) signal.sleep(holds, deadline);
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
    if (!last) continue;
    for (const SharedPromise& promise : PromiseBase::with_sources(last)) {
      const bool is_in_hand = promise->is_runnable() && !promise->is_queued();
      if (is_in_hand && !promise->is_ready()) return;
      if (!unstarted && can_run_here(*promise)) unstarted = promise;
    }
  }
  if (!unstarted) return;
  const bool is_left_to_others = unstarted->kind != JobKind::background &&
                                 RunningJob::of(unstarted->pool)->scheduler.has_idle_worker();
  if (!is_left_to_others) run_if_unstarted(unstarted);
}

void withdraw(PromiseBase& promise) noexcept {
  if (const std::shared_ptr<PoolState> pool = find_pool(promise.pool))
    pool->scheduler().withdraw(promise);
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

std::size_t wait_any(std::span<const SharedPromise> promises) {
  if (std::ranges::count(promises, nullptr) == std::ssize(promises)) {
    fail("wait_any needs at least one Future that has a job");
  }
  std::size_t first = 0;
  const auto is_any_ready = [&] {
    first = std::ranges::find_if(
                promises, [](const auto& promise) { return promise && promise->is_ready(); }) -
            promises.begin();
    return first < promises.size();
  };
  if (is_any_ready()) return first;
  const bool is_in_job = RunningJob::innermost() != nullptr;
  for (const SharedPromise& promise : promises) {
    if (promise) refuse_inherited(*promise);
  }
  if (is_in_job) run_one_if_stuck(promises);
  if (spin_until(is_any_ready)) return first;

  Signal signal;
  std::list<PromiseBase::Watch> watches;
  for (const SharedPromise& promise : promises) {
    if (promise) watches.emplace_back(*promise, signal);
  }
  for (;;) {
    if (is_in_job) run_one_if_stuck(promises);
    signal.sleep(is_any_ready, is_in_job ? now() + tuning::short_nap : never);
    if (is_any_ready()) return first;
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

void prepare_continuation(PromiseBase& next, const PromiseBase& source,
                          std::source_location where) {
  refuse_inherited(source);
  const TorchState& torch = TorchState::here();
  if (torch.is_profiled()) next.profile = torch.profile();
  torch.record_modes(next.origin);
  next.origin.where = where;
  next.pool = source.pool;
  next.handoff = source.handoff;
  if (source.kind == JobKind::background) next.kind = JobKind::background;
  if (const std::shared_ptr<PoolState> pool = find_pool(source.pool))
    next.origin.era = pool->scheduler().era();
}

void throw_empty_future() { fail("this Future has no job: its result was taken, or it was moved"); }

}  // namespace hodcart::detail
