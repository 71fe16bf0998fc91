#include <fstream>

#include "../runtime/pool/src/cpus.hpp"
#include "support/folder.hpp"
#include "support/testing.hpp"

TEST_CASE("the tightest quota counts, at any level of either version of control groups") {
  const testing::Folder folder;
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories((folder / name).parent_path());
    std::ofstream(folder / name) << text << '\n';
  };
  const auto cpus = [&](const std::string& memberships) {
    std::istringstream lines(memberships);
    return hodcart::detail::within_control_groups(64, lines, folder / "");
  };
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
}
