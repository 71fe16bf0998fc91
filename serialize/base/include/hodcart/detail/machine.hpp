#pragma once

// This process's share of the machine, which it may have in common with other ranks.

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <limits>
#include <optional>

namespace hodcart::detail {

struct ControlGroupLimits {
  int cpus = std::numeric_limits<int>::max();
  std::int64_t memory = std::numeric_limits<std::int64_t>::max();
};

/// The tightest limits of the control groups that `memberships` lists, and of those above them,
/// under the mount point `root`.
ControlGroupLimits control_group_limits(std::istream& memberships,
                                        const std::filesystem::path& root);
/// The same for this process.
ControlGroupLimits control_group_limits();

/// This rank's part of the `available` CPUs that it may run on. It is at least 1.
int share_of_cpus(int available);

/// The ranks that share this machine.
int ranks_on_machine();

/// This rank's part of the memory, in bytes, within its control group and what its resource limits
/// leave. `held` is memory that is in use, but that the caller could free.
std::int64_t share_of_memory(std::int64_t held = 0);

/// A variable of the environment that holds a number of bytes. Throws Error for any other text.
std::optional<std::int64_t> bytes_from_env(const char* variable);

}  // namespace hodcart::detail
