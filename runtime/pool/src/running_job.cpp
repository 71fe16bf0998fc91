#include "running_job.hpp"

#include <ATen/CPUGeneratorImpl.h>

#include <boost/container_hash/hash.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/pool_access.hpp>

#include "channel_use.hpp"
#include "pool_id.hpp"
#include "scheduler.hpp"

namespace hodcart {

int this_worker() noexcept {
  const auto* job = detail::RunningJob::innermost();
  if (job == nullptr) return -1;
  job->knows_its_worker = true;
  return job->worker.index;
}

at::Generator this_generator() {
  if (this_worker() < 0)
    detail::fail("only a job has a this_generator(); elsewhere, make an at::Generator");
  const auto* job = detail::RunningJob::innermost();
  at::Generator& generator = job->worker.generator;
  if (generator.defined()) return generator;
  // The engine takes only 32 bits of its seed, so all of both numbers are mixed into those.
  std::size_t seed = 0;
  boost::hash_combine(seed, job->scheduler.seed());
  boost::hash_combine(seed, job->worker.index);
  generator = at::detail::createCPUGenerator(seed);
  return generator;
}

std::stop_token this_stop_token() {
  const auto* job = detail::RunningJob::innermost();
  if (job == nullptr || detail::is_inherited(job->pool)) return {};
  const std::stop_token of_pool = job->scheduler.stop_token(job->era);
  return job->promise == nullptr ? of_pool : job->promise->stop_token(of_pool);
}

namespace detail {

RunningJob::RunningJob(Scheduler& owner, Worker& runner, const Origin& added, Task* own_task,
                       PromiseBase* result)
    : scheduler(owner),
      worker(runner),
      pool(owner.id()),
      era(added.era),
      serial(++runner.jobs_started),
      task(own_task),
      promise(result),
      outer(std::exchange(innermost_, this)) {}

const RunningJob* RunningJob::of_worker() {
  const RunningJob* job = innermost_;
  while (job != nullptr && job->outer != nullptr) job = job->outer;
  return job == nullptr || is_inherited(job->pool) || job->scheduler.is_inline() ? nullptr : job;
}

bool RunningJob::owns(const void* address) const {
  const std::span<const std::byte> captures = task != nullptr ? task->extent() : promise->extent();
  const auto offset =
      reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(captures.data());
  return offset < captures.size() || is_in_callers_frame(address, this);
}

[[gnu::noinline]] void RunningJob::forget_channels() const noexcept {
  delete std::exchange(channels, nullptr);
}

bool RunningJob::is_stop_requested() const {
  return scheduler.is_stop_requested(era) || (promise != nullptr && promise->is_stop_requested());
}

[[gnu::noinline]] bool RunningJob::is_failing() const noexcept {
  try {
    throw;
  } catch (const JobCancelled&) {
    return !is_stop_requested();
  } catch (...) {
    return true;
  }
}

void count_result_bytes(const Writer& writer) noexcept {
  if (const RunningJob* job = RunningJob::innermost()) job->worker.bytes.add(writer);
}

bool is_in_dying_pool() { return RunningJob::innermost()->scheduler.is_dying(); }

std::size_t worker_in(PoolId pool) {
  if (const RunningJob* job = RunningJob::of(pool)) {
    job->knows_its_worker = true;
    return job->worker.index;
  }
  fail(
      "a WorkerLocal has a value of its own only in the jobs of the pool that made it; elsewhere, "
      "use at(worker)");
}

void take_over_local(PoolId pool, std::uint64_t& last_user) {
  const RunningJob* const user = RunningJob::of(pool);
  if (last_user == user->serial) return;
  if (user->worker.seat.has_guests() && user->worker.seat.is_absent(last_user)) {
    fail(
        "this job shares its worker with one that waits on a channel and has used the same "
        "WorkerLocal; give the pool a worker for each job that waits on a channel");
  }
  for (const RunningJob* waiting = user->outer; waiting != nullptr; waiting = waiting->outer) {
    if (waiting->pool != pool) continue;
    if (waiting->serial < last_user) break;
    if (waiting->serial == last_user) {
      fail(
          "this job runs inside the wait of a job that has used the same WorkerLocal, and would "
          "overwrite its value; give them one each, or use at(this_worker()) if sharing is safe");
    }
  }
  last_user = user->serial;
}

std::size_t checked_worker(int worker, std::size_t workers) {
  if (worker < 0 || std::cmp_greater_equal(worker, workers)) {
    fail("there is no worker ", worker, ": this pool's workers are 0 to ", workers - 1);
  }
  return worker;
}

void throw_opaque_closure() {
  fail(
      "a copying pool cannot look inside a capturing lambda or function object: write "
      "hodcart::job(fn, captures...) with a lambda that captures nothing, or pass it as it is with "
      "hodcart::share(fn)");
}

}  // namespace detail
}  // namespace hodcart
