#pragma once

#include <hodcart/detail/file_system.hpp>

namespace hodcart::detail {

/// Whether a name that a folder's index gives stays in the folder. It goes by the text alone,
/// because in the hub's cache every file is a link that leads out of the folder.
bool stays_inside(const std::filesystem::path& name);

/// One of the files that together are a model or a checkpoint. Errors lack its path.
class ShardFile {
 public:
  /// Throws Error if it is missing.
  explicit ShardFile(std::filesystem::path path) : path_(std::move(path)), first_(version()) {}

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::uint64_t bytes() const { return first_.size; }
  /// Throws Error if it is not the file that it was at first.
  void check_unchanged() const;

 private:
  [[nodiscard]] FileVersion version() const;

  std::filesystem::path path_;
  FileVersion first_;
};

}  // namespace hodcart::detail
