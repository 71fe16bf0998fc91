#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace hodcart::detail {

struct ImageEntry {
  std::string name;      // In its folder or its shard.
  std::size_t home = 0;  // Which of the index's homes that is.
  std::int64_t label = -1;
  std::int64_t offset = 0;  // These two are for a shard's members.
  std::int64_t size = 0;
};

/// Where a dataset's pictures are.
struct ImageIndex {
  bool has_shards = false;
  std::vector<std::filesystem::path> homes{};  // Absolute, so that a chdir does no harm.
  std::vector<ImageEntry> entries{};
  std::vector<std::string> classes{};
  std::filesystem::path root{};  // Of the folders.
};

/// torchvision's list, in any letter case. Those that cannot be decoded are in it too, so that they
/// are reported instead of left out.
bool has_image_extension(std::string_view name);

/// `size` bytes from `offset`, or with -1 the whole file. Throws Error.
std::string read_bytes(const std::filesystem::path& path, std::int64_t offset = 0,
                       std::int64_t size = -1);

}  // namespace hodcart::detail
