#include "pool_registry.hpp"

#include <pthread.h>

#include <map>

namespace hodcart::detail {
namespace {

struct Registry {
  Mutex mutex;
  std::map<PoolId, std::shared_ptr<PoolState>> pools HODCART_GUARDED_BY(mutex);
};

// Never destroyed, because static pools outlive any order of destruction.
Registry& registry() {
  static Registry* const pools = [] {
    auto* const made = new Registry;
    pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); },
                   [] { registry().mutex.unlock(); });
    return made;
  }();
  return *pools;
}

}  // namespace

void register_pool(PoolId id, std::shared_ptr<PoolState> pool) {
  Registry& all = registry();
  const Lock lock(all.mutex);
  all.pools[id].swap(pool);
}

void unregister_pool(PoolId id) noexcept {
  const std::shared_ptr<PoolState> destroyed_after_the_lock = find_pool(id);
  Registry& all = registry();
  const Lock lock(all.mutex);
  all.pools.erase(id);
}

std::shared_ptr<PoolState> find_pool(PoolId id) noexcept {
  if (id == PoolId::none || is_inherited(id)) return nullptr;
  Registry& all = registry();
  const Lock lock(all.mutex);
  const auto found = all.pools.find(id);
  return found == all.pools.end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<PoolState>> all_pools() {
  std::vector<std::shared_ptr<PoolState>> own;
  Registry& all = registry();
  const Lock lock(all.mutex);
  for (const auto& [id, pool] : all.pools) {
    if (!is_inherited(id)) own.push_back(pool);
  }
  return own;
}

}  // namespace hodcart::detail
