#pragma once

// The pools of this process. A future names its pool by id, so it keeps none alive.

#include "pool_id.hpp"

namespace hodcart::detail {

class PoolState;

/// The process owns a pool from the one call to the other.
void register_pool(PoolId id, std::shared_ptr<PoolState> pool);
void unregister_pool(PoolId id) noexcept;
/// Null once it is destroyed.
std::shared_ptr<PoolState> find_pool(PoolId id) noexcept;
std::vector<std::shared_ptr<PoolState>> all_pools();

}  // namespace hodcart::detail
