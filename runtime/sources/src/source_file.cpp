#include <fcntl.h>
#include <sys/stat.h>

#include <hodcart/detail/source_file.hpp>

namespace hodcart::detail {
namespace {

constinit std::atomic<std::int64_t> rechecks = 0;

std::int64_t nanoseconds(const timespec& time) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 +
                                   time.tv_nsec);
}

}  // namespace

SourceFile::SourceFile(const std::filesystem::path& path)
    : path_(path.empty() ? path : std::filesystem::absolute(path)) {
  try {
    const std::optional<Identity> found = identity(open_for_reading(path).first);
    if (!found) fail_with_errno("cannot read it");
    identity_ = *found;
  } catch (const Error& error) {
    refuse(error.what());
  }
}

std::optional<SourceFile::Identity> SourceFile::identity(const Descriptor& opened) const {
  struct stat status{};
  if ((opened.is_open() ? fstat(opened.get(), &status) : stat(path_.c_str(), &status)) != 0) {
    return std::nullopt;
  }
  return Identity{status.st_ino, status.st_size, nanoseconds(status.st_mtim)};
}

void SourceFile::check(const Descriptor& opened) const {
  if (identity(opened) != identity_) {
    refuse("it has been changed, replaced or removed since the dataset opened it");
  }
}

Descriptor SourceFile::open() const {
  Descriptor opened(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const int error = errno;
  check(opened);
  if (opened.is_open()) return opened;
  throw SystemFailure(concat(printable(path_.native()),
                             ": cannot open it: ", std::generic_category().message(error)));
}

void SourceFile::read(std::int64_t offset, std::span<char> into) const {
  const Descriptor opened = open();
  try {
    read_exactly(opened, offset, into.data(), into.size());
  } catch (const Error& error) {
    refuse(error.what());
  }
  check(opened);
}

void SourceFile::recheck_all() { rechecks.fetch_add(1, std::memory_order_relaxed); }

void SourceFile::check() const {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  const std::int64_t time = nanoseconds(now) + rechecks.load(std::memory_order_relaxed);
  if (checked_at_.load(std::memory_order_relaxed) == time) return;
  check(Descriptor());
  checked_at_.store(time, std::memory_order_relaxed);
}

}  // namespace hodcart::detail
