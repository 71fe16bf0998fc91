#include "pool_registry.hpp"

#include <pthread.h>

#include <map>

namespace hodcart::detail {
namespace {

// Pools are spread over these, so that those in use at one time share no lock.
struct alignas(128) Shelf {
  SpinLock lock;
  std::map<PoolId, std::shared_ptr<PoolState>> pools HODCART_GUARDED_BY(lock);
};
using Registry = std::array<Shelf, 16>;

Registry& registry();

void lock_all() HODCART_LOCKING(no_thread_safety_analysis) {
  for (Shelf& shelf : registry()) shelf.lock.lock();
}

void unlock_all() HODCART_LOCKING(no_thread_safety_analysis) {
  for (Shelf& shelf : registry()) shelf.lock.unlock();
}

// Threads that were waiting for a lock are not in the child, but would still be counted.
void renew_locks() {
  for (Shelf& shelf : registry()) std::construct_at(&shelf.lock);
}

// Never destroyed, because static pools outlive any order of destruction.
Registry& registry() {
  static Registry* const shelves = [] {
    auto* const made = new Registry;
    pthread_atfork(lock_all, unlock_all, renew_locks);
    return made;
  }();
  return *shelves;
}

Shelf& shelf_of(PoolId id) { return registry()[static_cast<std::size_t>(id) % registry().size()]; }

}  // namespace

void register_pool(PoolId id, std::shared_ptr<PoolState> pool) {
  Shelf& shelf = shelf_of(id);
  const SpinGuard guard(shelf.lock);
  shelf.pools[id].swap(pool);
}

void unregister_pool(PoolId id) noexcept {
  const std::shared_ptr<PoolState> destroyed_after_the_lock = find_pool(id);
  Shelf& shelf = shelf_of(id);
  const SpinGuard guard(shelf.lock);
  shelf.pools.erase(id);
}

std::shared_ptr<PoolState> find_pool(PoolId id) noexcept {
  if (id == PoolId::none || is_inherited(id)) return nullptr;
  Shelf& shelf = shelf_of(id);
  const SpinGuard guard(shelf.lock);
  const auto found = shelf.pools.find(id);
  return found == shelf.pools.end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<PoolState>> all_pools() {
  std::vector<std::shared_ptr<PoolState>> own;
  for (Shelf& shelf : registry()) {
    const SpinGuard guard(shelf.lock);
    for (const auto& [id, pool] : shelf.pools) {
      if (!is_inherited(id)) own.push_back(pool);
    }
  }
  return own;
}

}  // namespace hodcart::detail
