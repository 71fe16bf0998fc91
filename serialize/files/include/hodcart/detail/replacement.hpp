#pragma once

#include <filesystem>

#include <hodcart/detail/descriptor.hpp>

namespace hodcart::detail {

/// A new file that takes a path's place in one step, or else vanishes.
class Replacement {
 public:
  /// A symbolic link is followed, so that it stays a link. Who may use the old file, and its
  /// extended attributes, carry over.
  explicit Replacement(const std::filesystem::path& path);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  [[nodiscard]] int file() const { return file_.get(); }
  [[nodiscard]] const Descriptor& descriptor() const { return file_; }
  /// Flushes to disk, and then renames.
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  Descriptor file_;
  bool has_name_ = false;
};

}  // namespace hodcart::detail
