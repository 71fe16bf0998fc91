#pragma once

#include <hodcart/detail/shards.hpp>

namespace hodcart::detail {

/// One pass over the shard. Throws Error with its path.
ShardIndex index_shard(const File& shard, const std::string& json_key);

/// Takes what it can from `options.index`, indexes the others in parallel, and updates that file.
std::vector<ShardIndex> index_shards(const std::vector<File>& shards, const std::string& json_key,
                                     const TarShardOptions& options);

/// For each example, the member of each rule or -1, and then its first member. Throws Error,
/// without the path, where that is ambiguous.
std::vector<std::int32_t> group_members(const ShardIndex& index, const ExampleRules& rules,
                                        std::optional<bool> dots_in_keys);

}  // namespace hodcart::detail
