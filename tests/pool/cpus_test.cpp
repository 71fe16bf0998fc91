#include <fstream>
#include <hodcart/detail/machine.hpp>

#include "support/folder.hpp"
#include "support/testing.hpp"

TEST_CASE("the tightest quota counts, at any level of either version of control groups") {
  const testing::Folder folder;
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories((folder / name).parent_path());
    std::ofstream(folder / name) << text << '\n';
  };
  const auto limits = [&](const std::string& memberships) {
    std::istringstream lines(memberships);
    return hodcart::detail::control_group_limits(lines, folder / "");
  };
  const auto cpus = [&](const std::string& lines) { return std::min(limits(lines).cpus, 64); };
  for (const auto& [group, quota] :
       {std::pair("", "800"), {"slurm", "250"}, {"slurm/job:7", "-1"}}) {
    write(std::string("cpu/") + group + "/cpu.cfs_quota_us", quota);
    write(std::string("cpu/") + group + "/cpu.cfs_period_us", "100");
  }
  write("pod/cpu.max", "500 100");
  write("pod/own/cpu.max", "max 100");
  CHECK(cpus("5:cpuset:/other\n4:cpu,cpuacct:/slurm/job:7\n0::/\n") == 3);
  CHECK(cpus("4:cpuacct,cpu:/docker/of/the/host\n") == 8);
  CHECK(cpus("0::/pod/own\n") == 5);
  CHECK(cpus("5:cpuset:/slurm\n0::/\n") == 64);

  write("memory/slurm/memory.limit_in_bytes", "4096");
  write("memory/slurm/job:7/memory.limit_in_bytes", "9223372036854771712");
  write("pod/memory.max", "1000");
  write("pod/own/memory.max", "max");
  CHECK(limits("3:memory:/slurm/job:7\n").memory == 4096);
  CHECK(limits("0::/pod/own\n").memory == 1000);
}
