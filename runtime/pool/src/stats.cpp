#include <fmt/format.h>
#include <ostream>

#include "scheduler.hpp"

namespace hodcart {

PoolStats detail::Scheduler::stats() const {
  using Seconds = std::chrono::duration<double>;
  const Instant time = now();
  const Instant::duration life = std::min(time, joined_at_.load()) - started_at_;
  PoolStats stats;
  for (const auto& worker : workers_) {
    const std::int64_t ended = worker->added_ended + worker->submitted_ended;
    const std::int64_t dropped = std::min<std::int64_t>(worker->dropped, ended);
    stats.queue_high_water = std::max(stats.queue_high_water, worker->high_water.get());
    stats.jobs += ended - dropped;
    stats.cancelled += dropped;
    stats.bytes_shared += worker->bytes.shared;
    stats.bytes_copied += worker->bytes.copied;
    if (worker.get() == &outside()) break;
    const auto idle = std::clamp(worker->idle.total(time), Instant::duration(), life);
    stats.workers.push_back({ended - dropped, Seconds(life - idle).count(), Seconds(idle).count()});
  }
  return stats;
}

std::ostream& operator<<(std::ostream& out, const PoolStats& stats) {
  constexpr double mib = 1 << 20;
  out << fmt::format(
      "{} jobs, {} cancelled, at most {} at once; {:.1f} MiB shared, {:.1f} MiB copied\n",
      stats.jobs, stats.cancelled, stats.queue_high_water,
      static_cast<double>(stats.bytes_shared) / mib, static_cast<double>(stats.bytes_copied) / mib);
  for (std::size_t index = 0; index < stats.workers.size(); ++index) {
    const auto [jobs, busy, idle] = stats.workers[index];
    out << fmt::format("worker {}: {} jobs, busy {:.3f} s, idle {:.3f} s\n", index, jobs, busy,
                       idle);
  }
  return out;
}

}  // namespace hodcart
