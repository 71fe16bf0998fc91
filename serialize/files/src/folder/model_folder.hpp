#pragma once

#include <hodcart/detail/contents.hpp>

#include "folder/index.hpp"
#include "folder/shard_file.hpp"
#include "scratch.hpp"

namespace hodcart::detail {

/// Whether the path is a folder or an index. Throws Error if it cannot be opened.
bool is_model_folder(const std::filesystem::path& path);

/// The weights of a Hugging Face model. Its errors name a shard, but not the folder.
class ModelFolder {
 public:
  /// From the folder or its index. It checks that every shard is there, and reads none.
  explicit ModelFolder(const std::filesystem::path& path);

  [[nodiscard]] std::size_t shards() const { return shards_.size(); }
  [[nodiscard]] std::uint64_t largest_shard_bytes() const;
  /// A Dict, without the entries that the index puts in another shard.
  [[nodiscard]] Contents read_shard(std::size_t number, const LoadOptions& options, Reading reading,
                                    Scratch* scratch = nullptr) const;
  /// One Dict, in the index's order.
  [[nodiscard]] Contents read_all(const LoadOptions& options, Reading reading) const;
  /// Throws Error if a shard is not the file that it was at first.
  void check_unchanged() const;

 private:
  struct Shard {
    std::string name;
    ShardFile file;
    std::vector<Value> listed{};  // By the index.
  };

  void follow_index(const Shard& shard, const Value& contents) const;

  std::filesystem::path folder_;
  ModelIndex index_;
  std::vector<Shard> shards_;
};

}  // namespace hodcart::detail
