#pragma once

#include <hodcart/detail/row_access.hpp>
#include <hodcart/vision.hpp>

namespace hodcart::detail {

/// Where a dataset's pictures are, and their labels. An index is in range.
class ImageIndex {
 public:
  virtual ~ImageIndex() = default;

  [[nodiscard]] virtual std::int64_t size() const = 0;
  [[nodiscard]] virtual std::string path(std::int64_t index) const = 0;
  /// These throw Error, the second without the path.
  [[nodiscard]] virtual std::int64_t label(std::int64_t index) const = 0;
  [[nodiscard]] virtual std::string bytes(std::int64_t index) const = 0;

  FileFingerprint fingerprint;
  Classes classes;
  std::shared_ptr<const Blocks> blocks;
};

/// Pictures that are files.
class ImageFiles final : public ImageIndex {
 public:
  /// `folder` is absolute, so that a chdir does no harm.
  void add(const std::string& folder, std::string name, std::int64_t label);
  /// Sets the fingerprint, from the paths below `root`.
  void finish(const std::filesystem::path& root);

  [[nodiscard]] std::int64_t size() const override { return std::ssize(entries_); }
  [[nodiscard]] std::string path(std::int64_t index) const override {
    return folders_[entries_[index].folder] + '/' + entries_[index].name;
  }
  [[nodiscard]] std::int64_t label(std::int64_t index) const override {
    return entries_[index].label;
  }
  [[nodiscard]] std::string bytes(std::int64_t index) const override;

 private:
  struct Entry {
    std::string name;
    std::size_t folder;
    std::int64_t label;
  };

  std::vector<std::string> folders_;
  std::vector<Entry> entries_;
};

}  // namespace hodcart::detail
