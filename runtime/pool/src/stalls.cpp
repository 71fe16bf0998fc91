#include "stalls.hpp"

#include <cstdio>
#include <hodcart/detail/describe.hpp>
#include <map>

#include "pool_registry.hpp"
#include "pool_state.hpp"
#include "thread_census.hpp"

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

void report_stall(std::source_location where, std::string_view outcome) {
  log_line("the job added at ", printable(where.file_name()), ':', where.line(),
           " waits on a channel that no running thread serves; ", outcome);
}

/// One thread's looks, during one wait.
class StallWatch {
 public:
  explicit StallWatch(const Wait& wait) : wait_(wait) {}

  /// Returns how long it can wait before the next.
  std::chrono::nanoseconds look() noexcept try {
    bool has_jobs = false;
    for (const std::shared_ptr<PoolState>& pool : all_pools()) {
      if (!is_concerned(*pool)) continue;
      has_jobs = true;
      look_at(*pool);
    }
    return (has_jobs ? 1 : 10) * tuning::long_while;
  } catch (const std::exception&) {
    return tuning::long_while;  // It lacks memory or a thread, and will try again.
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
    const ChannelCore* channel = wait_.channel;
    if (channel != nullptr && channel->is_served_from_outside(wait_.end, scheduler.id()))
      return std::nullopt;
    if (!scheduler.is_inline()) return find_stall(scheduler);
    const RunningJob* job = RunningJob::of(scheduler.id());
    return job == nullptr || channel == nullptr ? std::nullopt
                                                : std::optional(Stall{.where = job->where()});
  }

  // A guest changes the order of jobs, which a program may count on while a thread that has yet to
  // touch a channel is only late. So it comes at once only if there can be no such thread, or if
  // this one waits on a channel too, as at the end of a pipeline.
  void look_at(PoolState& pool) {
    Scheduler& scheduler = pool.scheduler();
    const std::optional<Stall> stall = stall_in(scheduler);
    const auto before = stalls_.find(scheduler.id());
    if (!stall || before == stalls_.end() || before->second.progress != stall->progress) {
      stalls_.erase(scheduler.id());
      if (stall) stalls_.emplace(scheduler.id(), Seen{stall->progress});
      return;
    }
    Seen& seen = before->second;
    const bool is_long = now() - seen.since >= pool.exit_timeout();
    const bool has_queued = scheduler.has_job_for_guest();
    const bool lends =
        has_queued && stall->lendable != nullptr &&
        (wait_.channel != nullptr || is_long || has_lent_ || are_other_threads_blocked());
    if (lends && scheduler.lend(*stall->lendable, stall->lendable_sittings)) {
      if (std::exchange(has_lent_, true)) return;
      return report_stall(
          stall->where,
          "queued jobs now take turns with it, which is slow, so give the pool more workers");
    }
    if (!is_long || std::exchange(seen.is_reported, true)) return;
    report_stall(stall->where, has_queued || scheduler.is_inline()
                                   ? "give the pool a worker for each job that waits on a channel"
                                   : "close the channel, or drop the other copies of it");
  }

  const Wait& wait_;
  std::map<PoolId, Seen> stalls_;
  bool has_lent_ = false;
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
  if (wait.deadline != never) {
    signal.sleep(has_news, wait.deadline, stop);
    return;
  }
  StallWatch watch(wait);
  for (auto pause = tuning::long_while; !signal.sleep(has_news, now() + pause, stop);)
    pause = watch.look();
}

}  // namespace hodcart::detail
