#pragma once

// WebDataset's tar shards as a dataset.

#include <hodcart/files.hpp>
#include <hodcart/loader.hpp>

namespace hodcart {

struct TarShardOptions {
  /// A file that keeps the shards' index, so that the next start reads only those that are new or
  /// have changed. It is made if it is missing.
  std::filesystem::path index{};
  /// Is told how many shards have been indexed, on the calling thread.
  Progress progress{};
  /// For compressed shards, which are decoded whole: memory of their own, in place of a share of
  /// the budget.
  std::optional<std::int64_t> cache_bytes{};
  /// Whether a key runs to a name's last dot, as in "cat.1.jpg", and not to its first. By default
  /// it does where only that gives whole examples.
  std::optional<bool> dots_in_keys{};
  /// The members, such as "cls", that hold a whole number as text. Each is an int64 scalar.
  std::vector<std::string> numbers{};
};

/// The members of a shard that have one key are an example. Each of `members`, such as "jpg" or
/// "seg.png", is a ragged uint8 field. "jpg;png" takes the first that is there, and is named "jpg".
/// The paths are as for `find_files`. Throws Error for a bad shard.
[[nodiscard]] std::shared_ptr<Dataset> tar_shards(const std::vector<std::filesystem::path>& shards,
                                                  const std::vector<std::string>& members,
                                                  const TarShardOptions& options = {});

}  // namespace hodcart
