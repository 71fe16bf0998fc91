#pragma once

// The index of a Hugging Face model's shards.
//
//     {"metadata": {"total_size": 123, ...}, "weight_map": {"a tensor": "its file", ...}}

#include <filesystem>
#include <hodcart/containers.hpp>

namespace hodcart::detail {

struct ModelIndex {
  /// Relative to the folder, and in order.
  std::vector<std::string> files{};
  /// The file of each tensor. Empty for a folder that has no index.
  Dict file_of{};
  /// The strings of "metadata". Its numbers only sum up the tensors.
  Dict metadata{};
};

/// Whether a file that begins so is JSON, and so can only be meant as an index.
bool is_shard_index(std::string_view start);
/// Throws Error, without the path, for a damaged one or a name that leaves the folder.
ModelIndex read_shard_index(const std::filesystem::path& path);

}  // namespace hodcart::detail
