#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/pool_access.hpp>

#include "callers_generator.hpp"
#include "exit.hpp"
#include "pool_registry.hpp"
#include "pool_state.hpp"

namespace hodcart {
namespace {

using detail::Driver;
using detail::PoolState;
using detail::TorchState;

int checked_workers(const PoolOptions& options) {
  constexpr int most_workers = 16384;
  if (options.workers < 0 || options.workers > most_workers) {
    detail::fail("a pool has 0 to ", most_workers, " workers, not ", options.workers);
  }
  if (options.capacity < 0) {
    detail::fail("a pool's capacity cannot be negative, but it is ", options.capacity);
  }
  if (options.intra_op_threads < 1) {
    detail::fail("intra_op_threads must be at least 1, but it is ", options.intra_op_threads);
  }
  if (options.exit_timeout.count() <= 0) {
    detail::fail("exit_timeout must be positive, but it is ", options.exit_timeout.count(), " ms");
  }
  return options.workers;
}

PoolState* start_pool(const PoolOptions& options, detail::PoolId id) {
  const auto state = std::make_shared<PoolState>(options, id);
  detail::register_pool(id, state);
  detail::watch_for_exit();
  return state.get();
}

/// The body of a job from `addjob` while libtorch's profiler runs.
struct Profiled {
  void operator()(detail::Task& end) {
    const detail::ProfileScope scope(*profile);
    task.run(end);
  }
  [[nodiscard]] std::span<const std::byte> extent() { return task.extent(); }

  std::shared_ptr<const detail::Profile> profile;
  detail::Task task;
};

[[gnu::noinline]] void add_profile(detail::Task& task) {
  task.emplace<Profiled>(TorchState::here().profile(), std::move(task));
}

}  // namespace

Pool::Pool(const PoolOptions& options, Where where)
    : workers_(checked_workers(options)),
      handoff_(options.handoff),
      id_(detail::new_pool_id()),
      state_(start_pool(options, id_)) {
  try {
    if (!options.init) return;
    const detail::CallersGenerator kept;
    broadcast(share([&] { options.init(this_worker()); }), where);
  } catch (...) {
    state_->destroy();
    throw;
  }
}

// In a child, the threads are gone and a lock may have been held at the fork: touch nothing.
Pool::~Pool() {
  if (!detail::is_inherited(id_)) state_->destroy();
}

PoolState& Pool::state() const {
  if (detail::is_inherited(id_)) [[unlikely]] {
    detail::throw_inherited();
  }
  return *state_;
}

Pool::Worker Pool::worker(int index) {
  return {this, static_cast<int>(detail::checked_worker(index, std::max(workers_, 1)))};
}

[[gnu::flatten]] void Pool::add_task(int worker, detail::Task& task, const detail::Writer& writer) {
  PoolState& pool = state();
  const Driver::Call call(pool.driver(), "addjob");
  detail::wait_if_exiting();
  if (!pool.is_running()) detail::throw_terminated();
  const TorchState& torch = TorchState::here();
  torch.record_modes(task.origin);
  if (torch.is_profiled()) add_profile(task);
  pool.driver().add(worker, task, writer);
}

void Pool::submit_promise(int worker, const detail::SharedPromise& promise,
                          const detail::Writer& writer, bool is_pool_kept) {
  PoolState& pool = state();
  detail::Scheduler& scheduler = pool.scheduler();
  // A job keeps its pool's state alive. Any other thread has to, until this call returns.
  const detail::RunningJob* const parent = detail::RunningJob::of(id_);
  const auto held = parent == nullptr && !is_pool_kept ? pool.shared_from_this() : nullptr;
  const TorchState& torch = TorchState::here();
  const bool is_users =
      promise->kind == detail::JobKind::ordinary || promise->kind == detail::JobKind::background;
  if (torch.is_profiled() && is_users) promise->profile = torch.profile();
  torch.record_modes(promise->origin);
  promise->origin.era = scheduler.era();
  promise->pool = id_;
  promise->handoff = handoff_;
  parent == nullptr ? scheduler.count_bytes(writer) : parent->worker.bytes.add(writer);
  detail::wait_if_exiting();

  if (worker != any_worker && pool.is_running()) return scheduler.submit_bound(worker, promise);
  // While `terminate` drains, the jobs and callbacks that it waits for may still submit.
  const bool is_driver = parent == nullptr && pool.driver().is_calling_thread();
  if (!scheduler.submit(promise, is_driver)) detail::throw_terminated();
}

void Pool::run_on_each(c10::function_ref<detail::SharedPromise(int)> start) {
  const Driver::Call call(state().driver(), "broadcast or local");
  const int count = std::max(workers_, 1);
  std::vector<detail::SharedPromise> promises;
  promises.reserve(count);
  try {
    for (int worker = 0; worker < count; ++worker) promises.push_back(start(worker));
  } catch (...) {
    for (const auto& promise : promises) detail::abandon(promise);  // They borrow from callers.
    throw;
  }
  for (const auto& promise : promises) detail::wait(promise);
  std::vector<JobFailure> failures;
  for (const auto& promise : promises) {
    if (auto failure = promise->take_failure(); failure.exception) failures.push_back(failure);
  }
  if (!failures.empty()) throw JobError(std::move(failures));
}

// A callback may destroy the Pool, so these three use only its state.
[[gnu::flatten]] bool Pool::dojob() {
  PoolState& pool = state();
  const Driver::Call call(pool.driver(), "dojob");
  call.refuse_in_callback();
  const bool ended = pool.driver().see_one_end();
  pool.scheduler().failures().throw_if_any();
  return ended;
}

void Pool::synchronize() {
  PoolState& pool = state();
  const Driver::Call call(pool.driver(), "synchronize");
  call.refuse_in_callback();
  pool.driver().drain();
  pool.scheduler().failures().throw_if_any();
}

void Pool::terminate() {
  PoolState& pool = state();
  const Driver::Call call(pool.driver(), "terminate");
  call.refuse_in_callback();
  pool.terminate();
  pool.scheduler().failures().throw_if_any();
}

void Pool::cancel() { state().shared_from_this()->scheduler().cancel(); }

PoolStats Pool::stats() const {
  PoolStats stats = state().scheduler().stats();
  state_->driver().add_to(stats);
  return stats;
}

bool Pool::acceptsjob() const { return isrunning() && !state().driver().is_full(); }
bool Pool::hasjob() const { return state().driver().pending() > 0; }
bool Pool::haserror() const { return state().scheduler().failures().any(); }
bool Pool::isrunning() const { return !detail::is_inherited(id_) && state_->is_running(); }

void detail::PoolAccess::count_bytes(const Pool& pool, const Writer& writer) {
  pool.state().scheduler().count_bytes(writer);
}

void detail::PoolAccess::at_end(const Pool& pool, std::function<void()> action) {
  pool.state().at_end(std::move(action));
}

void detail::PoolAccess::trace_loader_wait(const Pool& pool, Instant since) {
  pool.state().scheduler().trace_outside(R"("waiting for the loader")", since);
}

}  // namespace hodcart
