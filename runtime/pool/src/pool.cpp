#include <hodcart/detail/describe.hpp>
#include <hodcart/pool.hpp>

#include "driver.hpp"
#include "job_context.hpp"
#include "process.hpp"

namespace hodcart {
namespace {

using detail::Driver;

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
  return options.workers;
}

std::size_t capacity_of(const PoolOptions& options) {
  if (options.capacity > 0) return options.capacity;
  const int few = 4 * std::max(options.workers, 1);
  return options.handoff == Handoff::copy ? few : std::max(few, 1024);
}

}  // namespace

struct Pool::State {
  State(const PoolOptions& options, detail::PoolId id)
      : scheduler(options, id, capacity_of(options)), driver(scheduler, capacity_of(options)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    scheduler.is_dying.store(true);
    driver.stop_callbacks();
    stop();
    companion.reset();
    scheduler.failures->close();
  }

  void stop() {
    scheduler.close();
    driver.drain();
    is_running.store(false);
    scheduler.join();
  }

  detail::Scheduler scheduler;
  Driver driver;
  std::atomic<bool> is_running = true;
  std::once_flag companion_made;
  std::shared_ptr<void> companion;
  const int exceptions_at_start = std::uncaught_exceptions();
};

Pool::Pool(const PoolOptions& options, Where where)
    : workers_(checked_workers(options)),
      handoff_(options.handoff),
      id_(detail::new_pool_id()),
      state_(new State(options, id_)) {
  try {
    if (options.init) broadcast(share([&] { options.init(this_worker()); }), where);
  } catch (...) {
    delete state_;
    throw;
  }
}

Pool::~Pool() {
  // In a child, the threads are gone and a lock may have been held at the fork: touch nothing.
  if (detail::is_inherited(id_)) return;
  if (std::uncaught_exceptions() > state_->exceptions_at_start) state_->scheduler.start_dropping();
  const detail::WorkerScope* own_job = detail::WorkerScope::of(id_);
  if (own_job == nullptr) {
    delete state_;
    return;
  }
  // A worker cannot wait for itself, so another thread takes over once this job has ended. If it is
  // here because it called `exit`, it never ends, and a driver may still be using the pool.
  const auto ended = [&worker = *state_->scheduler.workers[own_job->worker]] {
    return worker.added_ended.load() + worker.submitted_ended.load();
  };
  try {
    std::thread([state = state_, ended, before = ended()] {
      while (ended() == before) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      delete state;
    }).detach();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "hodcart: a pool's workers are left asleep: %s\n", error.what());
  }
}

Pool::State& Pool::state() const {
  if (detail::is_inherited(id_)) [[unlikely]] {
    detail::throw_inherited();
  }
  return *state_;
}

Pool::Worker Pool::worker(int index) {
  return {this, static_cast<int>(detail::checked_worker(index, std::max(workers_, 1)))};
}

[[gnu::flatten]] void Pool::add_task(int worker, detail::Task& task, const detail::Writer& writer) {
  State& pool = state();
  const Driver::Turn turn(pool.driver, "addjob");
  if (!pool.is_running.load(std::memory_order_relaxed)) detail::throw_terminated();
  pool.driver.add(worker, task);
  pool.driver.bytes.add(writer);
}

void Pool::submit_task(int worker, detail::Task& task, const detail::Writer& writer) {
  State& pool = state();
  // While `terminate` drains, the jobs and callbacks that it waits for may still submit.
  const bool is_inside =
      pool.is_running.load(std::memory_order_relaxed) &&
      (detail::WorkerScope::of(id_) != nullptr || pool.driver.is_calling_thread());
  pool.scheduler.outsiders().bytes.add(writer);
  pool.scheduler.submit(worker, task, is_inside);
}

void Pool::run_on_each(const std::function<detail::PromiseBase*(int)>& start) {
  const Driver::Turn turn(state().driver, "broadcast or local");
  const int count = std::max(workers_, 1);
  std::vector<detail::PromiseBase*> promises;
  promises.reserve(count);
  try {
    for (int worker = 0; worker < count; ++worker) promises.push_back(start(worker));
  } catch (...) {
    for (detail::PromiseBase* promise : promises) promise->abandon();  // They borrow from callers.
    throw;
  }
  for (detail::PromiseBase* promise : promises) promise->wait();
  std::vector<JobFailure> failures;
  for (detail::PromiseBase* promise : promises) {
    if (auto failure = promise->take_failure(); failure.exception) failures.push_back(failure);
  }
  if (!failures.empty()) throw JobError(std::move(failures));
}

[[gnu::flatten]] bool Pool::dojob() {
  const Driver::Turn turn(state().driver, "dojob");
  turn.refuse_in_callback();
  const bool ended = state_->driver.see_one_end();
  state_->scheduler.failures->throw_if_any();
  return ended;
}

void Pool::synchronize() {
  const Driver::Turn turn(state().driver, "synchronize");
  turn.refuse_in_callback();
  state_->driver.drain();
  state_->scheduler.failures->throw_if_any();
}

void Pool::terminate() {
  const Driver::Turn turn(state().driver, "terminate");
  turn.refuse_in_callback();
  state_->stop();
  state_->scheduler.failures->throw_if_any();
}

void Pool::cancel() { state().scheduler.cancel(); }

PoolStats Pool::stats() const {
  PoolStats stats = state().scheduler.stats();
  const Driver& driver = state_->driver;
  stats.queue_high_water = std::max(stats.queue_high_water, driver.high_water.get());
  stats.bytes_shared += driver.bytes.shared;
  stats.bytes_copied += driver.bytes.copied;
  return stats;
}

bool Pool::acceptsjob() const { return isrunning() && !state().driver.is_full(); }
bool Pool::hasjob() const { return state().driver.pending() > 0; }
bool Pool::haserror() const { return state().scheduler.failures->any(); }
bool Pool::isrunning() const { return !detail::is_inherited(id_) && state_->is_running.load(); }

void detail::PoolAccess::check_usable(const Pool& pool) {
  if (pool.state().scheduler.is_dropping()) throw JobCancelled();
}

Handoff detail::PoolAccess::handoff(const Pool& pool) { return pool.handoff_; }

void detail::PoolAccess::count_bytes(const Pool& pool, const Writer& writer) {
  pool.state().scheduler.outsiders().bytes.add(writer);
}

void* detail::PoolAccess::companion(const Pool& pool, std::shared_ptr<void> (*make)()) {
  std::call_once(pool.state().companion_made, [&] { pool.state_->companion = make(); });
  return pool.state_->companion.get();
}

void detail::PoolAccess::trace_loader_wait(const Pool& pool, Instant since) {
  pool.state().scheduler.trace_outside(R"("waiting for the loader")", since);
}

}  // namespace hodcart
