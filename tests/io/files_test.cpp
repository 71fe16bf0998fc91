#include <sys/resource.h>

#include <hodcart/detail/file_system.hpp>

#include "support/child.hpp"
#include "support/environment.hpp"
#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

TEST_CASE("a File gives its size, its ranges and its mapping") {
  const Folder folder;
  const File file(folder.write("digits", "0123456789"));
  CHECK(file.size() == 10);
  CHECK(file.read(3, 4) == "3456");
  CHECK(file.read(8, 100) == "89");
  CHECK(file.read(11, 1).empty());
  CHECK(file.map() == "0123456789");
  CHECK(File(folder.write("empty", "")).map().empty());

  std::string two(2, ' ');
  CHECK_ERROR(damaged, "digits", file.read(9, two));
  CHECK_ERROR(argument, "digits", file.read(-1, 1));
  CHECK_ERROR(not_found, "absent", File(folder / "absent"));
  CHECK_ERROR(argument, "folder", File(folder / ""));
  CHECK_ERROR(unsupported, "ftp://host/file", File("ftp://host/file"));
}

TEST_CASE("the very next read of a file that has changed is an error") {
  const Folder folder;
  const File file(folder.write("data", "old"));
  CHECK(file.read(0, 3) == "old");
  const int way = GENERATE(0, 1, 2);
  if (way == 0) std::ofstream(file.path(), std::ios::app) << '!';
  if (way == 1) std::filesystem::rename(folder.write("other", "new"), file.path());
  if (way == 2) std::filesystem::remove(file.path());
  CHECK_ERROR(changed, "data", file.read(0, 3));
  hodcart::detail::recheck_files();
  CHECK_ERROR(changed, "data", file.check());
}

TEST_CASE("any number of files are read through a few descriptors, on several threads") {
  const Folder folder;
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few{64, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &few);
  const auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const auto at_first = descriptors();
  std::vector<File> files;
  files.reserve(300);
  for (int i = 0; i < 300; ++i)
    files.emplace_back(folder.write(std::to_string(i), std::to_string(i)));
  std::atomic<int> right = 0;
  const auto read_all = [&](int step) {
    for (int i = 0; i < 3000; ++i) {
      const int number = i / 3 * step % 300;
      if (files[number].read(0, 10) == std::to_string(number)) ++right;
    }
  };
  {
    const std::array threads{std::jthread(read_all, 1), std::jthread(read_all, 1),
                             std::jthread(read_all, 7)};
  }
  CHECK(right == 9000);
  CHECK(descriptors() <= at_first + 16);
  files.clear();
  CHECK(descriptors() == at_first);
  setrlimit(RLIMIT_NOFILE, &before);
}

TEST_CASE("the log can be replaced, and put back") {
  std::string captured;
  const std::string on_stderr = stderr_of([&] {
    {
      const CapturedLog log;
      hodcart::detail::log_line("first ", 1);
      captured = log.text;
    }
    hodcart::detail::log_line("second");
  });
  CHECK(captured == "hodcart: first 1\n");
  CHECK(on_stderr == "hodcart: second\n");
}
