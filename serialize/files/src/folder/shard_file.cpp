#include "folder/shard_file.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <hodcart/detail/descriptor.hpp>

namespace hodcart::detail {

bool stays_inside(const std::filesystem::path& name) {
  return !name.is_absolute() && std::ranges::find(name, "..") == name.end();
}

ShardFile::Stamp ShardFile::stamp() const {
  check_path(path_);
  struct stat status{};
  if (stat(path_.c_str(), &status) != 0) {
    if (errno == ENOENT) fail("the shard is missing");
    fail_with_errno("cannot open it");
  }
  return {
      static_cast<std::uint64_t>(status.st_size),
      {static_cast<std::int64_t>(status.st_ino), status.st_mtim.tv_sec, status.st_mtim.tv_nsec}};
}

void ShardFile::check_unchanged() const {
  if (stamp() != first_) fail("it changed while the folder was being read");
}

}  // namespace hodcart::detail
