#pragma once

#include <hodcart/shard.hpp>
#include <optional>
#include <string_view>

namespace hodcart::detail {

/// Throws Error for a rank outside its world.
void check_shard(const Shard& shard);
/// Throws Error if the shard was left out, though a launcher clearly reports several ranks. Each
/// would then do `harm`.
void refuse_forgotten(const Shard& shard, std::string_view harm);

/// The ranks that the innermost launcher has started on this machine.
struct LocalRanks {
  const char* rank_variable;
  Shard shard;
};
/// Nothing, under no launcher. Throws Error for variables that are wrong.
std::optional<LocalRanks> local_ranks();

}  // namespace hodcart::detail
