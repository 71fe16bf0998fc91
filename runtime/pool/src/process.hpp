#pragma once

// The pools of this process. A future names its pool by id, so it keeps none alive.

#include <atomic>
#include <hodcart/detail/promise.hpp>

namespace hodcart::detail {

class PoolState;

/// Pools with a lower id were made before this process was forked.
inline constinit std::atomic<PoolId> first_own_pool{};

PoolId new_pool_id();

/// Only the forking thread lives on in a child, so an inherited pool has no workers.
inline bool is_inherited(PoolId pool) {
  return pool < first_own_pool.load(std::memory_order_relaxed) && pool != PoolId::none;
}
[[noreturn]] void throw_inherited();

/// The process owns a pool from the one call to the other.
void register_pool(PoolId id, std::shared_ptr<PoolState> pool);
void unregister_pool(PoolId id) noexcept;
/// Null once it is destroyed.
std::shared_ptr<PoolState> find_pool(PoolId id) noexcept;
std::vector<std::shared_ptr<PoolState>> all_pools();

}  // namespace hodcart::detail
