#include "thread_census.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

namespace hodcart::detail {
namespace {

// The file has the number of the thread's system call, and then its arguments in hexadecimal. Those
// of a futex are its address, the operation, a value and the timeout.
bool is_blocked(const std::filesystem::path& thread) {
  std::ifstream call(thread / "syscall");
  long number = -1;
  std::array<std::uint64_t, 4> arguments{};
  call >> number >> std::hex;
  for (std::uint64_t& argument : arguments) call >> argument;
  return call && number == SYS_futex && (arguments[1] & FUTEX_PRIVATE_FLAG) != 0 &&
         arguments[3] == 0;
}

}  // namespace

bool are_other_threads_blocked() {
  std::error_code unknown;
  const std::filesystem::directory_iterator threads("/proc/self/task", unknown);
  const std::string own = std::to_string(gettid());
  return !unknown && std::ranges::all_of(threads, [&](const std::filesystem::path& thread) {
    return thread.filename() == own || is_blocked(thread);
  });
}

}  // namespace hodcart::detail
