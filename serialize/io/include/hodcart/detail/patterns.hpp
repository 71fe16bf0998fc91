#pragma once

#include <hodcart/file.hpp>

namespace hodcart::detail {

struct FileSearch {
  /// The caller's name, for errors.
  std::string_view function;
  /// Extensions such as ".json" that lie beside this reader's data, and that a folder leaves out.
  std::vector<std::string_view> sidecars{};
  /// If it is given, a folder or a pattern means only the files of this split.
  std::string split{};
};

/// As the public `find_files`.
std::vector<std::filesystem::path> find_files(const std::vector<std::filesystem::path>& paths,
                                              const FileSearch& search);

/// Whether it has to be expanded before it names a file or a folder.
bool is_pattern(const std::string& path);

/// "train", "validation" or "test" if a path within a dataset's folder says so; else nothing.
std::string_view split_of(const std::filesystem::path& relative);

}  // namespace hodcart::detail
