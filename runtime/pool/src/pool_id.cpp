#include "pool_id.hpp"

#include <pthread.h>

#include <hodcart/detail/text.hpp>

namespace hodcart::detail {

PoolId new_pool_id() {
  static constinit std::atomic<std::uint64_t> next = 1;
  [[maybe_unused]] static const int watching_forks =
      pthread_atfork(nullptr, nullptr, [] { first_own_pool.store(PoolId{next.load()}); });
  return PoolId{next.fetch_add(1)};
}

void throw_inherited() {
  fail(
      "this pool was made before a fork, and its workers stayed in the parent process; make a new "
      "one in the child");
}

}  // namespace hodcart::detail
