#include "stalls.hpp"

#include <cstdio>
#include <hodcart/detail/describe.hpp>
#include <map>

#include "pool_registry.hpp"
#include "pool_state.hpp"

namespace hodcart::detail {
namespace {

/// A pool in which no job runs, and none will unless a queued one starts or a new thread turns up.
struct Stall {
  std::uint64_t progress = 0;    // It changes whenever a job has run.
  std::source_location where{};  // Of a job that waits on a channel.
  Worker* lendable = nullptr;
  std::uint64_t lendable_sittings = 0;
};

// Such a job may have something under its worker's index, which a guest would overwrite.
bool knows_its_worker(const RunningJob* job) {
  while (job != nullptr && !job->knows_its_worker) job = job->outer;
  return job != nullptr;
}

std::optional<Stall> find_stall(Scheduler& scheduler) {
  Stall stall;
  std::size_t fewest_absent = 0;
  for (const auto& worker : scheduler.workers().first(scheduler.workers().size() - 1)) {
    stall.progress += worker->added_ended.load() + worker->submitted_ended.load();
    if (worker->idle.is_running()) continue;
    bool may_go_on = false;
    bool is_lendable = scheduler.takes_guests();
    std::size_t absent = 0;
    const auto sittings = worker->seat.inspect_if_empty([&](const Seat::Absence& absence) {
      const Wait& wait = absence.wait;
      may_go_on = may_go_on || wait.deadline != never ||
                  (wait.channel == nullptr
                       ? wait.pool != scheduler.id()
                       : wait.channel->is_served_from_outside(wait.end, scheduler.id()));
      if (wait.channel != nullptr) stall.where = absence.job->where();
      is_lendable = is_lendable && !knows_its_worker(absence.job);
      ++absent;
    });
    if (!sittings || may_go_on) return std::nullopt;
    stall.progress += *sittings;
    if (!is_lendable || (stall.lendable != nullptr && absent >= fewest_absent)) continue;
    stall.lendable = worker.get();
    stall.lendable_sittings = *sittings;
    fewest_absent = absent;
  }
  return stall.where.line() == 0 ? std::nullopt : std::optional(stall);
}

void report_stall(std::source_location where, std::chrono::milliseconds time,
                  std::string_view advice) {
  std::fputs(concat("hodcart: the job added at ", printable(where.file_name()), ':', where.line(),
                    " has waited for ", time.count(),
                    " ms on a channel that no running thread serves; ", advice, '\n')
                 .c_str(),
             stderr);
}

/// One thread's looks, during one wait.
class StallWatch {
 public:
  explicit StallWatch(const Wait& wait) : wait_(wait) {}

  /// Returns whether there are any jobs to watch.
  bool look() noexcept try {
    bool has_jobs = false;
    for (const std::shared_ptr<PoolState>& pool : all_pools()) {
      if (!is_concerned(*pool)) continue;
      has_jobs = true;
      look_at(*pool);
    }
    return has_jobs;
  } catch (const std::exception&) {
    return true;  // It lacks memory or a thread, and will try again.
  }

 private:
  struct Seen {
    std::uint64_t progress;
    Instant since = now();
    bool is_reported = false;
  };

  // A thread that waits on a channel cannot know whose jobs should serve it, so it takes its own
  // pools.
  [[nodiscard]] bool is_concerned(PoolState& pool) const {
    const bool is_awaited = wait_.channel == nullptr ? pool.scheduler().id() == wait_.pool
                                                     : pool.maker() == std::this_thread::get_id();
    return is_awaited && (pool.driver().unended() > 0 || pool.scheduler().submitted_unended() > 0);
  }

  [[nodiscard]] std::optional<Stall> stall_in(Scheduler& scheduler) const {
    if (!scheduler.is_inline()) return find_stall(scheduler);
    const RunningJob* job = RunningJob::of(scheduler.id());
    if (job == nullptr || wait_.channel == nullptr ||
        wait_.channel->is_served_from_outside(wait_.end, scheduler.id())) {
      return std::nullopt;
    }
    return Stall{.where = job->where()};
  }

  void look_at(PoolState& pool) {
    Scheduler& scheduler = pool.scheduler();
    const std::optional<Stall> stall = stall_in(scheduler);
    const auto before = stalls_.find(scheduler.id());
    if (!stall || before == stalls_.end() || before->second.progress != stall->progress) {
      stalls_.erase(scheduler.id());
      if (stall) stalls_.emplace(scheduler.id(), Seen{stall->progress});
      return;
    }
    const bool has_queued = scheduler.has_job_for_guest();
    if (has_queued && stall->lendable != nullptr &&
        scheduler.lend(*stall->lendable, stall->lendable_sittings)) {
      return;
    }
    Seen& seen = before->second;
    if (now() - seen.since < pool.exit_timeout() || std::exchange(seen.is_reported, true)) return;
    report_stall(stall->where, pool.exit_timeout(),
                 has_queued || scheduler.is_inline()
                     ? "give the pool a worker for each job that waits on a channel"
                     : "close the channel, or drop the other copies of it");
  }

  const Wait& wait_;
  std::map<PoolId, Seen> stalls_;
};

}  // namespace

void sleep_in_wait(Signal& signal, Condition has_news, const Wait& wait,
                   const std::stop_token& stop) {
  if (const RunningJob* job = RunningJob::of_worker()) {
    const std::source_location where = job->worker.running.load(std::memory_order_relaxed);
    {
      const Seat::Absence absence(job->worker.seat, wait);
      signal.sleep(has_news, wait.deadline, stop);
    }
    job->worker.running.store(where, std::memory_order_relaxed);  // A guest may have changed it.
    return;
  }
  StallWatch watch(wait);
  for (bool watches = wait.deadline == never; watches; watches = watch.look()) {
    if (signal.sleep(has_news, now() + tuning::long_while, stop)) return;
  }
  signal.sleep(has_news, wait.deadline, stop);
}

}  // namespace hodcart::detail
