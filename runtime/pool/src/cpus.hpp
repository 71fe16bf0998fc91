#pragma once

// The CPUs that the process may use.

#include <sched.h>

#include <array>

namespace hodcart::detail {

/// The calling thread's affinity mask, or all of OpenMP's places if that binds threads. Under
/// OMP_PROC_BIND and its like, a thread that has called libtorch is left with one place.
class ProcessCpus {
 public:
  ProcessCpus();

  [[nodiscard]] int count() const;
  /// Lets the calling thread, and its team of OpenMP threads, run on all of them.
  void release_this_thread(int team_size) const;

 private:
  std::array<cpu_set_t, 8> masks_{};  // One holds only 1,024 CPUs.
  bool is_from_openmp_ = false;
};

}  // namespace hodcart::detail
