#include <hodcart/detail/describe.hpp>
#include <hodcart/future.hpp>

#include "job_context.hpp"
#include "process.hpp"
#include "scheduler.hpp"
#include "spin.hpp"

namespace hodcart::detail {

PromiseBase::~PromiseBase() {
  if (!error_ || !log_ || is_inherited(pool_)) return;
  log_->expect();
  log_->add(take_failure());
}

bool PromiseBase::claim() noexcept {
  return (progress_.fetch_or(started, std::memory_order_acquire) & started) == 0;
}

void PromiseBase::finish() noexcept {
  release_captures();
  if ((progress_.fetch_or(ended) & awaited) != 0) progress_.notify_all();
}

void PromiseBase::run() noexcept {
  if (!claim()) return;
  try {
    invoke();
  } catch (...) {
    error_ = std::current_exception();
    log_ = WorkerScope::of(pool_)->scheduler.failures;
  }
  finish();
}

bool PromiseBase::drop() noexcept {
  if (!claim()) return false;
  try {
    throw JobCancelled();
  } catch (...) {
    error_ = std::current_exception();
  }
  finish();
  return true;
}

void PromiseBase::wait() {
  if (ready()) return;
  if (is_inherited(pool_)) throw_inherited();
  if (const WorkerScope* scope = WorkerScope::of(pool_)) {
    if (scope->scheduler.is_dropping()) {
      drop();
    } else {
      const ModeScope modes(origin_);
      scope->scheduler.run_awaited(scope->worker, *this);
    }
  }
  static constinit thread_local std::uint64_t awaited_jobs = 0;
  static constinit thread_local Yielder yielder;
  ++awaited_jobs;
  if (spin_until(yielder, [&] { return ready(); }, [] { return awaited_jobs; })) return;
  for (auto seen = progress_.fetch_or(awaited) | awaited; (seen & ended) == 0;) {
    progress_.wait(seen);
    seen = progress_.load();
  }
}

void PromiseBase::abandon() noexcept {
  if (is_inherited(pool_)) return;
  if (claim()) return finish();
  wait();
  error_ = nullptr;
}

void throw_empty_future() { fail("this Future has no job: its result was taken, or it was moved"); }

}  // namespace hodcart::detail
