// `exit` first destroys the calling thread's thread_local objects. It then runs the `atexit`
// handlers and the statics' destructors together, latest first. So a handler that is registered
// from a thread_local's destructor runs before any static dies, however late that was made.

#include "exit.hpp"

#include <cxxabi.h>

#include <cstdio>
#include <hodcart/detail/pool_access.hpp>

#include "pool_registry.hpp"
#include "pool_state.hpp"

namespace hodcart {
namespace detail {
namespace {

constinit thread_local bool has_called_exit = false;
constinit thread_local bool is_moving_handler = false;

// The jobs on this thread's stack never end, so they are left out.
std::int64_t unended_jobs(PoolState& pool) {
  std::int64_t unended = pool.driver().unended() + pool.scheduler().submitted_unended();
  for (const RunningJob* job = RunningJob::innermost(); job != nullptr; job = job->outer) {
    unended -= job->pool == pool.scheduler().id() ? 1 : 0;
  }
  return std::max<std::int64_t>(unended, 0);
}

[[noreturn]] void give_up(std::span<const std::shared_ptr<PoolState>> pools, std::int64_t unended,
                          std::chrono::duration<double> timeout) {
  log_line("exit gave up on ", unended, " jobs, after ", timeout.count(), " s with no progress");
  for (const auto& pool : pools) {
    for (const auto& worker : pool->scheduler().workers()) {
      const std::source_location where = worker->running.load();
      if (where.line() == 0) continue;
      log_line("the job added at ", where.file_name(), ':', where.line(), " is still running");
    }
    pool->scheduler().failures().close();
  }
  std::fflush(nullptr);
  std::_Exit(EXIT_FAILURE);
}

// Progress is a new low, since jobs that replace themselves would go on for ever.
void drain_pools() {
  std::int64_t fewest = std::numeric_limits<std::int64_t>::max();
  Instant progress_at;
  // A job of one pool may submit to another that was counted before it, so zero has to hold twice.
  for (int zeros = 0; zeros < 2;) {
    const auto pools = all_pools();
    std::int64_t unended = 0;
    std::chrono::milliseconds timeout{};
    for (const auto& pool : pools) {
      pool->scheduler().request_stops();
      const std::int64_t own = unended_jobs(*pool);
      unended += own;
      if (own > 0) timeout = std::max(timeout, pool->exit_timeout());
    }
    zeros = unended == 0 ? zeros + 1 : 0;
    if (unended == 0) continue;
    if (unended < fewest) {
      fewest = unended;
      progress_at = now();
    }
    if (std::chrono::duration<double>(now() - progress_at) > timeout)
      give_up(pools, unended, timeout);
    std::this_thread::sleep_for(tuning::short_nap);
  }
}

void on_exit(void* /*unused*/) {
  ExitPhase expected = ExitPhase::running;
  if (is_moving_handler || !exit_phase.compare_exchange_strong(expected, ExitPhase::draining))
    return;
  has_called_exit = true;
  for (const RunningJob* job = RunningJob::innermost(); job != nullptr; job = job->outer) {
    if (is_inherited(job->pool)) break;  // Its queue is the parent's to run.
    job->worker.running.store({});
    if (job->outer == nullptr) job->scheduler.replace_thread(*job);
  }
  drain_pools();
  for (const auto& pool : all_pools()) pool->scheduler().failures().close();
  exit_phase.store(ExitPhase::drained);
}

// `atexit` cannot take a handler back, so it would keep one for each pool ever made.
void put_handler_first() {
  static constinit char owner = 0;
  is_moving_handler = true;
  abi::__cxa_finalize(&owner);
  is_moving_handler = false;
  abi::__cxa_atexit(on_exit, nullptr, &owner);
}

struct ExitWatch {
  ~ExitWatch() {
    if (!is_worker || RunningJob::innermost() != nullptr) put_handler_first();
  }
  bool is_worker;
};

void watch_this_thread(bool is_worker) { thread_local const ExitWatch watch{is_worker}; }

[[maybe_unused]] const bool is_main_watched = (watch_this_thread(false), true);

}  // namespace

void watch_for_exit() {
  if (is_process_exiting()) return;
  watch_this_thread(false);
  put_handler_first();  // For an `exit` on a thread that has never met a pool.
}

void watch_for_exit_in_jobs() { watch_this_thread(true); }

bool has_other_jobs() {
  return std::ranges::any_of(all_pools(), [](const auto& pool) { return unended_jobs(*pool) > 0; });
}

void forsake_jobs_at_exit() { exit_phase.store(ExitPhase::drained); }

bool is_exiting_thread() { return has_called_exit; }

bool is_process_exiting() {
  return exit_phase.load(std::memory_order_relaxed) != ExitPhase::running;
}

[[gnu::noinline]] void wait_out_exit() {
  if (has_called_exit || RunningJob::innermost() != nullptr) return;
  while (exit_phase.load() == ExitPhase::draining) std::this_thread::sleep_for(tuning::short_nap);
}

void refuse_if_exiting(const Pool& pool) {
  if (!is_process_exiting()) return;
  if (!has_called_exit && RunningJob::innermost() == nullptr) {
    const std::shared_ptr<PoolState> state = find_pool(PoolAccess::id(pool));
    wait_out_exit();
    if (state) std::this_thread::sleep_for(state->exit_timeout());
  }
  throw JobCancelled("the process is exiting");
}

}  // namespace detail
}  // namespace hodcart
