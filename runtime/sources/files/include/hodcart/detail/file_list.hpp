#pragma once

// For sources that have a file for each example, and so too many for a `File` each.

#include <c10/util/FunctionRef.h>

#include <hodcart/detail/file_system.hpp>

namespace hodcart::detail {

/// Many paths, of which neighbours share their folder's name.
class FileList {
 public:
  /// `folder` is absolute, so that a change of the working directory does no harm.
  void add(const std::string& folder, std::string_view name);

  [[nodiscard]] std::int64_t size() const { return std::ssize(entries_); }
  [[nodiscard]] const std::string& folder(std::int64_t index) const {
    return folders_[entries_[index].folder];
  }
  [[nodiscard]] std::string_view name(std::int64_t index) const;
  [[nodiscard]] std::string path(std::int64_t index) const {
    return (folder(index) + '/').append(name(index));
  }

 private:
  struct Entry {
    std::size_t folder;
    std::size_t name_end;
  };

  std::vector<std::string> folders_;
  std::string names_;
  std::vector<Entry> entries_;
};

/// Reads a whole file into what `allocate` gives for its size, and returns its version. Throws
/// Error with the path.
FileVersion read_whole_file(const std::string& path,
                            c10::function_ref<std::span<char>(std::int64_t size)> allocate);

}  // namespace hodcart::detail
