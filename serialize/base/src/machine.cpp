#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <hodcart/detail/launcher.hpp>
#include <hodcart/detail/machine.hpp>
#include <hodcart/detail/text.hpp>
#include <utility>

namespace hodcart::detail {
namespace {

// An unlimited quota is "max" in version 2 of control groups, and -1 in version 1.
void lower_to_quota(int& cpus, std::istream& quota_from, std::istream& period_from) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(quota_from >> quota) || !(period_from >> period) || quota <= 0 || period <= 0) return;
  cpus = static_cast<int>(std::min<std::int64_t>(cpus, (quota + period - 1) / period));
}

void lower_to_limit(std::int64_t& memory, const std::filesystem::path& file) {
  std::int64_t limit = 0;
  if (std::ifstream(file) >> limit && limit > 0) memory = std::min(memory, limit);
}

/// A default is no place to complain of a launcher's variables.
std::optional<LocalRanks> local_ranks_if_sound() {
  try {
    return local_ranks();
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool has_variable(pid_t process, const std::string& name) {
  std::ifstream environment(concat("/proc/", process, "/environ"));
  for (std::string entry; std::getline(environment, entry, '\0');) {
    if (entry.starts_with(name + '=')) return true;
  }
  return false;
}

pid_t parent_of(pid_t process) {
  std::ifstream status(concat("/proc/", process, "/status"));
  std::string word;
  while (status >> word && word != "PPid:") continue;
  pid_t parent = 0;
  status >> parent;
  return parent;
}

/// The CPUs that the launcher had to give out. It is the first ancestor that is not part of a rank.
int launchers_cpus(const std::string& rank_variable) {
  pid_t launcher = getppid();
  while (launcher > 1 && has_variable(launcher, rank_variable)) launcher = parent_of(launcher);
  std::array<cpu_set_t, 8> masks{};  // One holds only 1,024 CPUs.
  sched_getaffinity(launcher, sizeof(masks), masks.data());
  const int cpus = CPU_COUNT_S(sizeof(masks), masks.data());
  // Slurm's daemon may run on CPUs that are not the job's.
  const char* allocated = std::getenv("SLURM_CPUS_ON_NODE");
  return std::min(cpus, parsed_as<int>(allocated == nullptr ? "" : allocated).value_or(cpus));
}

}  // namespace

// A line is "id:controllers:path", and version 2 names no controllers. In a container the path may
// be the host's, which leaves the top of the mount to be found.
ControlGroupLimits control_group_limits(std::istream& memberships,
                                        const std::filesystem::path& root) {
  ControlGroupLimits limits;
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    const std::string listed = concat(',', controllers, ',');
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      // The paths are joined as text, since libstdc++'s `/` frees twice if memory runs out.
      const auto file = [&](std::string_view controller, std::string_view name) {
        return concat(root.native(), '/', controller, '/', group.native(), '/', name);
      };
      if (controllers.empty()) {
        std::ifstream quota_and_period(file("", "cpu.max"));
        lower_to_quota(limits.cpus, quota_and_period, quota_and_period);
        lower_to_limit(limits.memory, file("", "memory.max"));
        lower_to_limit(limits.memory, file("", "memory.high"));
      }
      if (listed.find(",cpu,") != std::string::npos) {
        std::ifstream quota(file("cpu", "cpu.cfs_quota_us"));
        std::ifstream period(file("cpu", "cpu.cfs_period_us"));
        lower_to_quota(limits.cpus, quota, period);
      }
      if (listed.find(",memory,") != std::string::npos) {
        lower_to_limit(limits.memory, file("memory", "memory.limit_in_bytes"));
      }
      if (group.empty()) break;
    }
  }
  return limits;
}

ControlGroupLimits control_group_limits() {
  std::ifstream memberships("/proc/self/cgroup");
  return control_group_limits(memberships, "/sys/fs/cgroup");
}

// A rank that its launcher has bound to CPUs of its own keeps them all.
int share_of_cpus(int available) {
  const std::optional<LocalRanks> local = local_ranks_if_sound();
  if (!local || local->shard.world_size == 1) return available;
  const int shared = std::min(std::max(launchers_cpus(local->rank_variable), available),
                              control_group_limits().cpus);
  return std::clamp(shared / local->shard.world_size, 1, available);
}

int ranks_on_machine() {
  const std::optional<LocalRanks> local = local_ranks_if_sound();
  return local ? local->shard.world_size : 1;
}

std::int64_t share_of_memory(std::int64_t held) {
  const std::int64_t page = sysconf(_SC_PAGESIZE);
  const std::int64_t physical = std::int64_t{sysconf(_SC_PHYS_PAGES)} * page;
  static const std::int64_t of_control_group = control_group_limits().memory;
  std::int64_t share = std::min(physical, of_control_group) / ranks_on_machine();

  // Each limit comes with the column of /proc/self/statm that counts against it.
  for (const auto& [resource, column] : {std::pair(RLIMIT_AS, 0), std::pair(RLIMIT_DATA, 5)}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || !std::in_range<std::int64_t>(limit.rlim_cur)) continue;
    std::ifstream pages("/proc/self/statm");
    std::int64_t used = 0;
    for (int i = 0; i <= column; ++i) pages >> used;
    const std::int64_t left = static_cast<std::int64_t>(limit.rlim_cur) - used * page;
    if (left < share - held) share = std::max<std::int64_t>(left + held, 0);
  }
  return share;
}

std::optional<std::int64_t> bytes_from_env(const char* variable) {
  const char* text = std::getenv(variable);
  if (text == nullptr || *text == '\0') return std::nullopt;
  const std::optional<std::int64_t> bytes = parsed_as<std::int64_t>(text);
  if (!bytes || *bytes < 0) {
    fail(variable, " must be a whole number of bytes, but it is ", quote(text));
  }
  return bytes;
}

}  // namespace hodcart::detail
