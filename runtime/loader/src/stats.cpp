#include "stats.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <hodcart/loader_options.hpp>
#include <ostream>

namespace hodcart {
namespace {

using Seconds = std::chrono::duration<double>;
using SlowExample = LoaderStats::SlowExample;

double seconds_in(detail::Clock::rep ticks) {
  return Seconds(detail::Clock::duration(ticks)).count();
}

const char* advice(const LoaderStats& stats) {
  if (stats.examples == 0) return "No batch has been read yet.";
  if (stats.waiting < 0.05) return "The loader is not your bottleneck.";
  if (stats.workers == 0) return "The loader holds the loop up: give it workers.";
  if (stats.busy < 0.6) {
    return "The loop waits while workers idle: raise prefetch or batch_size, or free their cores.";
  }
  if (stats.workers < default_workers()) return "The loader is your bottleneck: add workers.";
  return "The loader is your bottleneck: make fill cheaper or, if it waits for I/O, add workers.";
}

}  // namespace

void detail::StatsRecorder::add_work(Clock::duration time, std::int64_t rows) {
  busy_.fetch_add(time.count(), std::memory_order_relaxed);
  if (rows == 0) return;
  const Clock::rep latest = std::max<Clock::rep>(time.count() / rows, 1);
  const Clock::rep before = row_cost().count();
  row_cost_.store(before == 0 ? latest : (3 * before + latest) / 4, std::memory_order_relaxed);
}

void detail::StatsRecorder::rank_example(std::int64_t index, Clock::duration time) {
  constexpr std::size_t kept = 5;
  const double seconds = Seconds(time).count();
  const std::lock_guard lock(mutex_);
  const auto known = std::ranges::find(slowest_, index, &SlowExample::index);
  if (known == slowest_.end()) {
    slowest_.push_back({index, seconds});
  } else {
    known->seconds = std::max(known->seconds, seconds);
  }
  std::ranges::sort(slowest_, std::greater(), &SlowExample::seconds);
  if (slowest_.size() < kept) return;
  slowest_.resize(kept);
  slow_from_ = std::chrono::round<Clock::duration>(Seconds(slowest_.back().seconds)).count();
}

void detail::StatsRecorder::add_reading(Clock::duration in_loader, Clock::duration in_body) {
  in_loader_.fetch_add(in_loader.count(), std::memory_order_relaxed);
  in_body_.fetch_add(in_body.count(), std::memory_order_relaxed);
}

void detail::StatsRecorder::add_batch(std::int64_t examples, std::int64_t skipped) {
  examples_.fetch_add(examples, std::memory_order_relaxed);
  if (skipped != 0) skipped_.fetch_add(skipped, std::memory_order_relaxed);
}

LoaderStats detail::StatsRecorder::report(int workers) const {
  LoaderStats stats{.examples = examples_, .skipped = skipped_, .workers = workers};
  const double waited = seconds_in(in_loader_);
  stats.seconds = waited + seconds_in(in_body_);
  if (stats.seconds > 0) {
    stats.examples_per_second = static_cast<double>(stats.examples) / stats.seconds;
    stats.waiting = waited / stats.seconds;
    stats.busy = std::min(seconds_in(busy_) / stats.seconds / std::max(workers, 1), 1.0);
  }
  const std::lock_guard lock(mutex_);
  stats.slowest = slowest_;
  return stats;
}

std::ostream& operator<<(std::ostream& out, const LoaderStats& stats) {
  out << fmt::format("{} examples in {:.2f} s: {:.0f} a second", stats.examples, stats.seconds,
                     stats.examples_per_second);
  if (stats.skipped > 0) out << fmt::format(", and {} skipped", stats.skipped);
  out << fmt::format("\nthe loop waited {:.1f}% of the time; {} worker{} busy {:.1f}% of it\n",
                     100 * stats.waiting, stats.workers, stats.workers == 1 ? " was" : "s were",
                     100 * stats.busy);
  const char* before = "slowest examples: ";
  for (const auto [index, seconds] : stats.slowest) {
    out << std::exchange(before, ", ") << fmt::format("{} ({:.3g} ms)", index, 1e3 * seconds);
  }
  return out << (stats.slowest.empty() ? "" : "\n") << advice(stats) << '\n';
}

}  // namespace hodcart
