#include "cpus.hpp"

#include <fstream>
#include <hodcart/pool.hpp>
#include <thread>

#include "symbols.hpp"

namespace hodcart {
namespace detail {
namespace {

// An unlimited quota is "max" in version 2 of control groups, and -1 in version 1.
int within_quota(int cpus, std::istream& quota_from, std::istream& period_from) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(quota_from >> quota) || !(period_from >> period) || quota <= 0 || period <= 0) return cpus;
  return static_cast<int>(std::min<std::int64_t>(cpus, (quota + period - 1) / period));
}

}  // namespace

ProcessCpus::ProcessCpus() {
  static const auto binds = find_loaded<int()>("omp_get_proc_bind");
  static const auto places = find_loaded<int()>("omp_get_num_places");
  static const auto size_of = find_loaded<int(int)>("omp_get_place_num_procs");
  static const auto cpus_of = find_loaded<void(int, int*)>("omp_get_place_proc_ids");
  // Asking would start OpenMP, which nothing else may need.
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  const bool may_bind = std::ranges::any_of(
      std::array{"OMP_PROC_BIND", "OMP_PLACES", "KMP_AFFINITY", "GOMP_CPU_AFFINITY"}, is_set);
  if (may_bind && cpus_of != nullptr && binds() != 0) {
    std::array<int, sizeof(masks_) * CHAR_BIT> cpus{};
    for (int place = 0; place < places(); ++place) {
      if (std::cmp_greater(size_of(place), cpus.size())) continue;
      cpus_of(place, cpus.data());
      for (int i = 0; i < size_of(place); ++i) CPU_SET_S(cpus[i], sizeof(masks_), masks_.data());
      is_from_openmp_ = true;
    }
  }
  if (!is_from_openmp_) sched_getaffinity(0, sizeof(masks_), masks_.data());
}

int ProcessCpus::count() const {
  const int found = CPU_COUNT_S(sizeof(masks_), masks_.data());
  return found > 0 ? found : std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
}

void ProcessCpus::release_this_thread() const {
  if (is_from_openmp_) sched_setaffinity(0, sizeof(masks_), masks_.data());
}

// A line is "id:controllers:path", and version 2 names no controllers. In a container the path may
// be the host's, which leaves the top of the mount to be found.
int within_control_groups(int cpus, std::istream& memberships, const std::filesystem::path& root) {
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    if (!controllers.empty() && (',' + controllers + ',').find(",cpu,") == std::string::npos)
      continue;
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      if (controllers.empty()) {
        std::ifstream limit(root / group / "cpu.max");
        cpus = within_quota(cpus, limit, limit);
      } else {
        std::ifstream quota(root / "cpu" / group / "cpu.cfs_quota_us");
        std::ifstream period(root / "cpu" / group / "cpu.cfs_period_us");
        cpus = within_quota(cpus, quota, period);
      }
      if (group.empty()) break;
    }
  }
  return cpus;
}

}  // namespace detail

int available_cpus() {
  std::ifstream memberships("/proc/self/cgroup");
  return detail::within_control_groups(detail::ProcessCpus().count(), memberships,
                                       "/sys/fs/cgroup");
}

}  // namespace hodcart
