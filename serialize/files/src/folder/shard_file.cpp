#include "folder/shard_file.hpp"

#include <algorithm>

namespace hodcart::detail {

bool stays_inside(const std::filesystem::path& name) {
  return !name.is_absolute() && std::ranges::find(name, "..") == name.end();
}

FileVersion ShardFile::version() const {
  const FileStatus status = status_of(path_);
  if (status.kind == FileStatus::Kind::missing) fail_not_found("the shard is missing");
  return status.version;
}

void ShardFile::check_unchanged() const {
  if (status_of(path_).version != first_)
    fail_changed("it changed while the folder was being read");
}

}  // namespace hodcart::detail
