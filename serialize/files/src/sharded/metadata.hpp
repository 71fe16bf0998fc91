#pragma once

// A `torch.distributed.checkpoint` folder has files of `torch.save` zips, end to end: one zip for
// each chunk of a tensor, and one for each other value. The pickle ".metadata" says where they lie.

#include <hodcart/containers.hpp>

#include "folder/shard_file.hpp"

namespace hodcart::detail {

/// Where one zip lies.
struct StoredItem {
  std::shared_ptr<const ShardFile> file;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

struct TensorChunk {
  std::vector<std::int64_t> offsets;
  std::vector<std::int64_t> sizes;
  StoredItem stored{};
};

struct ShardedEntry {
  std::string name;
  std::vector<Value> keys{};  // From the root: a string for a Dict, and a number for a List.
  std::optional<StoredItem> plain{};  // Of a value that is no tensor. It has none of the rest.
  at::ScalarType dtype = at::kFloat;
  std::vector<std::int64_t> sizes{};
  std::vector<TensorChunk> chunks{};  // They tile the tensor, and none is empty.
};

struct ShardedMetadata {
  std::vector<ShardedEntry> entries;
  std::size_t files = 0;
  std::uint64_t file_bytes = 0;
};

/// It checks all that can be checked without reading a zip.
ShardedMetadata read_sharded_metadata(const std::filesystem::path& folder);

}  // namespace hodcart::detail
