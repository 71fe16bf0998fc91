#pragma once

// The counters behind PoolStats. None adds a write to a shared cache line for each job.

#include <atomic>
#include <hodcart/detail/signal.hpp>
#include <hodcart/detail/writer.hpp>

namespace hodcart::detail {

/// One worker's idle time. The worker writes it, and any thread may read it.
class IdleMeter {
 public:
  void start(Instant now) { add(-now.time_since_epoch().count()); }
  void stop(Instant now) { add(now.time_since_epoch().count()); }
  [[nodiscard]] bool is_running() const { return ticks_.load(std::memory_order_relaxed) < 0; }
  [[nodiscard]] Instant::duration total(Instant now) const {
    const Instant::rep ticks = ticks_.load(std::memory_order_relaxed);
    return Instant::duration(ticks < 0 ? ticks + now.time_since_epoch().count() : ticks);
  }

 private:
  void add(Instant::rep ticks) {
    ticks_.store(ticks_.load(std::memory_order_relaxed) + ticks, std::memory_order_relaxed);
  }

  // While it runs, the total so far minus the time at which it started, which is negative.
  std::atomic<Instant::rep> ticks_ = 0;
};

/// The most jobs that were waiting or running at once. To count them takes other cores' lines, so
/// it does so only when the last count leaves room for a new record: by more than 1 in 1,024, so
/// that a flood does so rarely.
class HighWater {
 public:
  /// `level` rises by one with each job, and falls only with their ends.
  template <class Count>
  void note(std::int64_t level, Count count_unended) {
    std::int64_t record = get();
    if (level + offset_.load(std::memory_order_relaxed) <= record + record / 1024) return;
    const auto unended = static_cast<std::int64_t>(count_unended());
    offset_.store(unended - level, std::memory_order_relaxed);
    while (unended > record && !record_.compare_exchange_weak(record, unended)) continue;
  }
  [[nodiscard]] std::int64_t get() const { return record_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::int64_t> offset_ = 0;
  std::atomic<std::int64_t> record_ = 0;
};

struct ByteMeter {
  void add(const Writer& writer) {
    if (writer.bytes_shared != 0) shared.fetch_add(writer.bytes_shared, std::memory_order_relaxed);
    if (writer.bytes_copied != 0) copied.fetch_add(writer.bytes_copied, std::memory_order_relaxed);
  }

  std::atomic<std::uint64_t> shared = 0;
  std::atomic<std::uint64_t> copied = 0;
};

}  // namespace hodcart::detail
