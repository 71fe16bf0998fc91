#include <sys/resource.h>

#include <cerrno>
#include <hodcart/detail/descriptor.hpp>
#include <system_error>

namespace hodcart::detail {

ErrorKind kind_of_errno(int error) {
  switch (error) {
    case ENOENT:
    case ENOTDIR:
    case ELOOP:
      return ErrorKind::not_found;
    case EISDIR:
    case ENAMETOOLONG:
      return ErrorKind::argument;
    default:
      return ErrorKind::system;
  }
}

void fail_with_errno(std::string_view what) {
  const int error = errno;
  fail_as(kind_of_errno(error), what, ": ", std::generic_category().message(error));
}

std::uint64_t file_size_limit() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_FSIZE, &limit);
  return limit.rlim_cur;
}

void check_file_size(std::uint64_t bytes, std::uint64_t limit, std::string_view what) {
  if (bytes <= limit) return;
  fail_system(what, ": File too large: it needs ", bytes,
              " bytes, but the limit on a file's size, `ulimit -f`, is ", limit);
}

void check_path(const std::filesystem::path& path) {
  if (path.native().find('\0') != std::string::npos) fail("its name has a NUL character");
}

void read_exactly(const Descriptor& file, std::uint64_t offset, char* into, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = pread(file.get(), into + done, bytes - done, offset + done);
    if (count == 0) fail_changed("it was cut short while it was being read");
    if (count < 0 && errno != EINTR) fail_with_errno("cannot read it");
    if (count > 0) done += count;
  }
}

void write_exactly(const Descriptor& file, std::uint64_t offset, std::string_view bytes) {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = pwrite(file.get(), &bytes[done], bytes.size() - done, offset + done);
    if (count < 0 && errno != EINTR) fail_with_errno("cannot write it");
    if (count > 0) done += count;
  }
}

}  // namespace hodcart::detail
