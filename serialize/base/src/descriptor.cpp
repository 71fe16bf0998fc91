#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cerrno>
#include <hodcart/detail/descriptor.hpp>
#include <system_error>

namespace hodcart::detail {

void fail_with_errno(std::string_view what) {
  const int error = errno;
  throw SystemFailure(concat(what, ": ", std::generic_category().message(error)));
}

std::uint64_t file_size_limit() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_FSIZE, &limit);
  return limit.rlim_cur;
}

void check_file_size(std::uint64_t bytes, std::uint64_t limit, std::string_view what) {
  if (bytes <= limit) return;
  throw SystemFailure(concat(what, ": File too large: it needs ", bytes,
                             " bytes, but the limit on a file's size, `ulimit -f`, is ", limit));
}

void check_path(const std::filesystem::path& path) {
  if (path.native().find('\0') != std::string::npos) fail("its name has a NUL character");
}

// Without O_NONBLOCK, opening a pipe would wait for a writer.
std::pair<Descriptor, std::uint64_t> open_for_reading(const std::filesystem::path& path) {
  check_path(path);
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file.is_open() || fstat(file.get(), &status) != 0) fail_with_errno("cannot open it");
  if (S_ISDIR(status.st_mode)) fail("it is a folder, not a file");
  if (!S_ISREG(status.st_mode)) fail("it is a pipe or a device, not a regular file");
  return {std::move(file), status.st_size};
}

void read_exactly(const Descriptor& file, std::uint64_t offset, char* into, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = pread(file.get(), into + done, bytes - done, offset + done);
    if (count == 0) fail("it was cut short while it was being read");
    if (count < 0 && errno != EINTR) fail_with_errno("cannot read it");
    if (count > 0) done += count;
  }
}

}  // namespace hodcart::detail
