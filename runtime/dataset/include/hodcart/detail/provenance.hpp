#pragma once

#include <c10/util/FunctionRef.h>

#include <hodcart/dataset.hpp>
#include <hodcart/detail/file_system.hpp>
#include <hodcart/detail/hashing.hpp>
#include <typeinfo>

namespace hodcart::detail {

/// All that a dataset's examples depend on, by which a stored pass knows whether it still holds. A
/// fingerprint says less: only which examples there are.
struct Provenance {
  void add_file(const std::string& path, const FileVersion& version) {
    paths.add(path);
    versions.add(version.size, version.stamp);
  }
  void add_file(const File& file) { add_file(file.path(), file.version()); }
  /// Looks at that many files in parallel. One that is missing counts as such.
  void add_files(std::int64_t count, c10::function_ref<std::string(std::int64_t)> path_at);
  void add_fields(const std::vector<Field>& fields);
  /// For a function or a class of the user's. Only the program's build tells what it does.
  void add_user_code(const std::type_info& type) { user_code.push_back(&type); }

  Hasher recipe;  // The steps, with their options.
  Hasher paths;
  Hasher versions;
  std::vector<const std::type_info*> user_code;
  /// Each gives a digest of what that code has captured, where the language can tell.
  std::vector<std::function<std::string()>> captured;
};

}  // namespace hodcart::detail
