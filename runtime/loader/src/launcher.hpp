#pragma once

#include <hodcart/shard.hpp>

namespace hodcart::detail {

/// Throws Error for a rank outside its world.
void check_shard(const Shard& shard);
/// Throws Error if the shard was left out, though a launcher clearly reports several ranks.
void refuse_forgotten(const Shard& shard);

}  // namespace hodcart::detail
