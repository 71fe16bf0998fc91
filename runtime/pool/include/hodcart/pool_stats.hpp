#pragma once

#include <cstdint>
#include <iosfwd>
#include <vector>

namespace hodcart {

/// What a pool has done since it was made.
struct PoolStats {
  struct Worker {
    std::int64_t jobs = 0;
    /// The first microsecond of an idle spell, or up to 30 after many small jobs, counts as busy.
    double busy_seconds = 0;
    double idle_seconds = 0;
  };

  std::vector<Worker> workers{};
  std::int64_t jobs = 0;
  std::int64_t cancelled = 0;
  /// The most jobs of `addjob`, or of `submit`, that were waiting or running at one time. Past
  /// 1,024 it may be 0.1% low, and it can miss jobs that several workers submit at once.
  std::int64_t queue_high_water = 0;
  /// Tensor data in results and in the captures of `job(...)`. A lambda's own are out of sight.
  std::int64_t bytes_shared = 0;
  std::int64_t bytes_copied = 0;
};

std::ostream& operator<<(std::ostream& out, const PoolStats& stats);

}  // namespace hodcart
