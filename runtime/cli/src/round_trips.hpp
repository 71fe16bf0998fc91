#pragma once

// Timing a handoff steadily, for `hodcart bench handoff` and for the study in bench/.

#include <sched.h>

#include <functional>
#include <hodcart/pool.hpp>

namespace hodcart::cli {

/// Keeps the calling thread on the first of its CPUs while it lives. Left to the kernel, a thread
/// and its partner sometimes share one, which changes a round trip tenfold.
class Pinning {
 public:
  Pinning();
  Pinning(const Pinning&) = delete;
  Pinning& operator=(const Pinning&) = delete;
  ~Pinning();

  /// Moves the calling thread, which may be another, to the CPU with that number among them.
  void pin_to(std::size_t number) const;
  /// Gives the workers the next CPUs in turn.
  void pin_workers(Pool& pool) const;
  [[nodiscard]] std::size_t cpus() const { return cpus_.size(); }

 private:
  cpu_set_t before_{};
  std::vector<int> cpus_;
};

/// The times, in microseconds and in order, of as many trips as fit in `seconds`, and at least one.
/// A trip that is short beside that is first made untimed, to warm caches and wake its partner.
std::vector<double> time_trips(double seconds, const std::function<void()>& trip);

}  // namespace hodcart::cli
