#pragma once

// The CPUs that the process may use.

#include <sched.h>

#include <array>
#include <filesystem>

namespace hodcart::detail {

/// The calling thread's affinity mask, or all of OpenMP's places if that binds threads. Under
/// OMP_PROC_BIND and its like, a thread that has called libtorch is left with one place.
class ProcessCpus {
 public:
  ProcessCpus();

  [[nodiscard]] int count() const;
  /// Lets the calling thread run on all of them, if OpenMP has bound it.
  void release_this_thread() const;

 private:
  std::array<cpu_set_t, 8> masks_{};  // One holds only 1,024 CPUs.
  bool is_from_openmp_ = false;
};

/// The least of `cpus` and the quotas of the control groups that `memberships` lists, and of those
/// above them, under the mount point `root`.
int within_control_groups(int cpus, std::istream& memberships, const std::filesystem::path& root);

}  // namespace hodcart::detail
