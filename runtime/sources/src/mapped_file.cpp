#include "mapped_file.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <hodcart/detail/descriptor.hpp>

namespace hodcart::detail {
namespace {

constinit std::atomic<std::int64_t> rechecks = 0;

std::array<std::int64_t, 4> identity_of(const struct stat& status) {
  return {static_cast<std::int64_t>(status.st_ino), status.st_size, status.st_mtim.tv_sec,
          status.st_mtim.tv_nsec};
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path)
    : path_(path.empty() ? path : std::filesystem::absolute(path)) {
  try {
    const auto [file, size] = open_for_reading(path);
    struct stat status{};
    if (fstat(file.get(), &status) != 0) fail_with_errno("cannot read it");
    identity_ = identity_of(status);
    if (size == 0) return;
    const void* first = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
    if (first == MAP_FAILED) fail_with_errno("cannot map it");
    bytes_ = {static_cast<const char*>(first), size};
  } catch (const Error& error) {
    refuse(error.what());
  }
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::recheck_all() { rechecks.fetch_add(1, std::memory_order_relaxed); }

void MappedFile::check() const {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  const std::int64_t time =
      now.tv_sec * 1'000'000'000 + now.tv_nsec + rechecks.load(std::memory_order_relaxed);
  if (checked_at_.load(std::memory_order_relaxed) == time) return;
  struct stat status{};
  if (stat(path_.c_str(), &status) != 0 || identity_of(status) != identity_) {
    refuse("it has been changed, replaced or removed since the dataset opened it");
  }
  checked_at_.store(time, std::memory_order_relaxed);
}

}  // namespace hodcart::detail
