#include "scheduler.hpp"

#include <hodcart/detail/describe.hpp>

#include "cpus.hpp"

namespace hodcart::detail {
namespace {

/// The body of a job from `broadcast`. Destroyed before it has run, it drops the promise.
struct BoundPromise {
  explicit BoundPromise(SharedPromise held) : promise(std::move(held)) {}
  BoundPromise(BoundPromise&&) noexcept = default;
  ~BoundPromise() {
    if (promise && promise->claim()) promise->drop();
  }
  void operator()(Task& /*end*/) const {
    if (promise->claim()) promise->run(*RunningJob::innermost());
  }
  [[nodiscard]] std::span<const std::byte> extent() const { return promise->extent(); }

  SharedPromise promise;
};

constinit thread_local const Scheduler* cancelling = nullptr;

}  // namespace

void throw_terminated() { fail("cannot add a job: the pool was terminated"); }

Scheduler::Scheduler(const PoolOptions& options, PoolId pool, std::size_t capacity,
                     std::size_t ring_size)
    : id_(pool),
      is_inline_(options.workers == 0),
      has_init_(static_cast<bool>(options.init)),
      seed_(options.seed),
      torch_settings_{.threads = options.intra_op_threads},
      // Only as many workers run at once as there are cores.
      ends_per_nap_(capacity / 2 / std::clamp(options.workers, 1, ProcessCpus().count())),
      added_(ring_size),
      submitted_(sharing_capacity),
      background_(options.workers),
      sleep_(options.workers) {
  const std::shared_ptr<TraceFile> trace = TraceFile::open(options.trace);
  const int count = std::max(options.workers, 1);
  for (int index = 0; index <= count; ++index) {
    workers_.push_back(std::make_unique<Worker>(index, index < count ? ring_size : 1));
    if (trace) workers_.back()->trace.emplace(trace);
  }
  if (is_inline_) workers_.front()->idle.start(started_at_);
  for (int index = 0; index < options.workers; ++index) {
    try {
      threads_.emplace_back(&Scheduler::work, this, std::ref(*workers_[index]));
    } catch (const std::exception& error) {
      join();
      fail_system("cannot start worker ", index, " of ", options.workers, ": ", error.what());
    }
  }
}

void Scheduler::join() noexcept {
  if (is_joining_.exchange(true)) return;
  for (int index = 0; index < std::ssize(threads_); ++index) sleep_.notify(index);
  for (std::thread& thread : threads_) thread.join();
  std::list<std::future<void>> guests;
  {
    const Lock lock(mutex_);
    guests.swap(guests_);
  }
  guests.clear();
  const Instant time = now();
  joined_at_.store(time);
  const std::lock_guard no_inline_job(inline_worker_);
  const Lock lock(mutex_);
  for (const auto& worker : workers_) {
    if (worker->idle.is_running()) worker->idle.stop(time);
    if (worker->trace) worker->trace->flush();
  }
}

void Scheduler::replace_thread(const RunningJob& job) {
  if (is_inline_) return;
  if (is_guest_thread) return job.worker.seat.end_loan();
  if (job.promise != nullptr && job.promise->kind == JobKind::background)
    background_.count_end(now());
  sleep_.start_searching();
  std::thread(&Scheduler::work, this, std::ref(job.worker)).detach();
}

void Scheduler::bind(int worker, Task& task) {
  workers_[worker]->bound.push(task);
  sleep_.notify(worker);
}

void Scheduler::submit_bound(int worker, const SharedPromise& job) {
  Task task;
  task.origin = job->origin;
  task.is_submitted = true;
  task.emplace<BoundPromise>(job);
  count_submission(outside());
  try {
    add(worker, task);
  } catch (...) {
    outside().submitted_count.fetch_sub(1);
    throw;
  }
}

bool Scheduler::submit(const SharedPromise& job, bool is_driver) noexcept {
  const RunningJob* const parent = RunningJob::of(id_);
  Worker& submitter = parent == nullptr ? outside() : parent->worker;
  // Counted before the test, so that `terminate` either waits for this job or has refused it.
  count_submission(submitter);
  if (parent == nullptr && is_closed_.load() && (!is_driver || is_joining_.load())) {
    submitter.submitted_count.fetch_sub(1);
    notify_of_end(submitter);
    return false;
  }
  if (is_inline_) {
    run_inline(job);
  } else if (job->kind == JobKind::background) {
    background_.list().push(job);
    sleep_.notify_any([&] { return background_.can_start(); });
  } else if (parent == nullptr) {
    submitted_.push(job);
    sleep_.notify_any([&] { return submitted_.has_job(); });
  } else {
    submitter.submitted.push(job);
    sleep_.notify_any([&] { return submitter.submitted.has_job(); });
  }
  return true;
}

void Scheduler::count_submission(Worker& submitter) noexcept {
  &submitter == &outside() ? void(submitter.submitted_count.fetch_add(1))
                           : bump(submitter.submitted_count);
  submitter.high_water.note(submitter.submitted_count.load(std::memory_order_relaxed) -
                                submitter.submitted_ended.load(std::memory_order_relaxed),
                            [&] { return submitted_unended(); });
}

void Scheduler::count_submitted_end(Worker& worker, const PromiseBase* job) noexcept {
  if (job != nullptr && job->was_dropped()) worker.dropped.fetch_add(1);
  worker.submitted_ended.fetch_add(1);
  notify_of_end(worker);
}

void Scheduler::notify_of_end(Worker& worker) noexcept {
  any_end_.notify_all();
  if (!many_ends_.has_sleepers()) return;
  if (&worker != &outside()) {
    if (++worker.ends_in_nap < ends_per_nap_) return;
    worker.ends_in_nap = 0;
  }
  many_ends_.notify_all();
}

void Scheduler::withdraw(PromiseBase& job) noexcept {
  if (JobList::remove(job)) count_submitted_end(outside(), &job);
}

std::uint64_t Scheduler::added_ended() const {
  std::uint64_t ended = 0;
  for (const auto& worker : workers_) ended += worker->added_ended.load();
  return ended;
}

// Ends are read first: a job that has ended has counted every job that it submitted.
std::uint64_t Scheduler::submitted_unended() const {
  std::uint64_t unended = 0;
  for (const auto& worker : workers_) unended -= worker->submitted_ended.load();
  for (const auto& worker : workers_) unended += worker->submitted_count.load();
  return unended;
}

bool Scheduler::has_shared_job() const {
  return added_.has_task() || submitted_.has_job() || background_.can_start() ||
         std::ranges::any_of(workers_,
                             [](const auto& worker) { return worker->submitted.has_job(); });
}

bool Scheduler::has_job_for_guest() {
  return background_.list().has_job() || (has_shared_job() && !has_idle_worker());
}

bool Scheduler::lend(Worker& worker, std::uint64_t inspected) {
  constexpr std::size_t most_guests = 256;
  std::list<std::future<void>> started(1);
  const Lock lock(mutex_);
  guests_.remove_if([](const std::future<void>& guest) {
    return guest.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  if (guests_.size() == most_guests || !worker.seat.lend(inspected)) return false;
  try {
    started.front() =
        std::async(std::launch::async, &Scheduler::work_as_guest, this, std::ref(worker));
  } catch (const std::exception&) {
    worker.seat.end_loan();
    return false;
  }
  guests_.splice(guests_.end(), started);
  return true;
}

void Scheduler::cancel() {
  std::stop_source ended;
  const auto end_of_old = added_.end();
  const auto end_of_submitted = submitted_.end();
  std::uint32_t era = 0;
  {
    const Lock lock(mutex_);
    std::swap(ended, stop_source_);
    era = era_.fetch_add(1) + 1;
  }
  const Scheduler* const outer = std::exchange(cancelling, this);
  ended.request_stop();

  // A worker drops the old jobs that this misses: bound ones, and those that were on their way in.
  const auto is_old = [&](const PromiseBase& job) {
    return is_before(job.origin.era, era) && job.kind != JobKind::posted;
  };
  const auto drop = [&](const SharedPromise& job) {
    if (job->claim()) job->drop();
    count_submitted_end(outside(), job.get());
  };
  while (const SharedPromise job = submitted_.pop_from_ring(end_of_submitted)) drop(job);
  submitted_.list().remove_if(is_old, drop);
  for (const auto& worker : workers_) worker->submitted.remove_if(is_old, drop);
  background_.list().remove_if(is_old, drop);
  for (Task task; added_.pop_old(task, end_of_old, era);) {
    drop_task(task);
    outside().dropped.fetch_add(1);
    outside().added_ended.fetch_add(1);
    notify_of_end(outside());
  }
  cancelling = outer;
}

void Scheduler::request_stops() noexcept {
  std::stop_source current(std::nostopstate);
  {
    const Lock lock(mutex_);
    are_stops_requested_.store(true);
    current = stop_source_;
  }
  current.request_stop();
}

std::stop_token Scheduler::stop_token(std::uint32_t of_era) {
  {
    const Lock lock(mutex_);
    if (!is_stop_requested(of_era)) return stop_source_.get_token();
  }
  std::stop_source stopped;
  stopped.request_stop();
  return stopped.get_token();
}

bool Scheduler::is_inside() const { return RunningJob::of(id_) != nullptr || cancelling == this; }

void Scheduler::trace_outside(std::string_view quoted_name, Instant start) {
  if (!outside().trace) return;
  const Lock lock(mutex_);
  outside().trace->add_span(quoted_name, start);
}

}  // namespace hodcart::detail
