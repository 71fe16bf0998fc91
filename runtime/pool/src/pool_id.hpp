#pragma once

// Ids rise, so one comparison tells whether a pool was made before a fork.

#include <atomic>
#include <hodcart/detail/promise.hpp>

namespace hodcart::detail {

/// Pools with a lower id were made before this process was forked.
inline constinit std::atomic<PoolId> first_own_pool{};

PoolId new_pool_id();

/// Only the forking thread lives on in a child, so an inherited pool has no workers.
inline bool is_inherited(PoolId pool) {
  return pool < first_own_pool.load(std::memory_order_relaxed) && pool != PoolId::none;
}
[[noreturn]] void throw_inherited();

}  // namespace hodcart::detail
