#pragma once

// Whole files as examples, for a decoder to follow. Each function throws Error for a bad argument.

#include <hodcart/loader.hpp>

namespace hodcart {

/// An example for each file that `find_files` gives, with its "bytes" and its "path".
[[nodiscard]] std::shared_ptr<Dataset> file_dataset(
    const std::vector<std::filesystem::path>& paths);
/// So that two names in braces are never taken for the ends of one.
[[nodiscard]] inline std::shared_ptr<Dataset> file_dataset(
    std::initializer_list<std::filesystem::path> paths) {
  return file_dataset(std::vector(paths));
}

/// The same examples, with a field `bytes` that holds the file which their text field `path`
/// names. A relative path starts from `root`. An example whose file is missing is a bad example.
[[nodiscard]] std::shared_ptr<Dataset> with_files(std::shared_ptr<const Dataset> dataset,
                                                  const std::string& path, const std::string& bytes,
                                                  const std::filesystem::path& root = {});

}  // namespace hodcart
