#include "process.hpp"

#include <pthread.h>
#include <sched.h>

#include <fstream>
#include <hodcart/detail/describe.hpp>
#include <hodcart/pool.hpp>
#include <thread>

namespace hodcart {
namespace {

constinit std::atomic<std::uint64_t> next_pool_id = 0;

// An unlimited quota is "max" in version 2 of control groups, and -1 in version 1.
int within_quota(int cpus, std::istream& quota_from, std::istream& period_from) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(quota_from >> quota) || !(period_from >> period) || quota <= 0 || period <= 0) return cpus;
  return static_cast<int>(std::min<std::int64_t>(cpus, (quota + period - 1) / period));
}

int within_control_groups(int cpus) {
  const std::filesystem::path root = "/sys/fs/cgroup";
  std::ifstream quota(root / "cpu/cpu.cfs_quota_us");
  std::ifstream period(root / "cpu/cpu.cfs_period_us");
  cpus = within_quota(cpus, quota, period);

  std::ifstream memberships("/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::filesystem::path group = line.substr(4);; group = group.parent_path()) {
      std::ifstream limit(root / group / "cpu.max");
      cpus = within_quota(cpus, limit, limit);
      if (!group.has_relative_path()) break;
    }
  }
  return cpus;
}

}  // namespace

int detail::cpus_in_affinity_mask() {
  std::array<cpu_set_t, 8> masks{};  // One holds only 1,024 CPUs.
  if (sched_getaffinity(0, sizeof(masks), masks.data()) != 0) {
    return static_cast<int>(std::thread::hardware_concurrency());
  }
  return CPU_COUNT_S(sizeof(masks), masks.data());
}

int available_cpus() { return std::max(within_control_groups(detail::cpus_in_affinity_mask()), 1); }

detail::PoolId detail::new_pool_id() {
  [[maybe_unused]] static const int watching_forks =
      pthread_atfork(nullptr, nullptr, [] { first_own_pool.store(PoolId{next_pool_id.load()}); });
  return PoolId{next_pool_id.fetch_add(1)};
}

void detail::throw_inherited() {
  fail(
      "this pool was made before a fork, and its workers stayed in the parent process; make a new "
      "one in the child");
}

}  // namespace hodcart
