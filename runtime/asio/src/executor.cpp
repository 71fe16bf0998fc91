#include <boost/asio/error.hpp>
#include <boost/system/system_error.hpp>
#include <hodcart/asio.hpp>

namespace hodcart {

std::exception_ptr detail::operation_aborted() {
  return std::make_exception_ptr(
      boost::system::system_error(boost::asio::error::operation_aborted));
}

// It is never destroyed, because a static pool's jobs may end at any point of `exit`.
detail::RelayExecutor detail::relay_executor() {
  static auto* const relay = new boost::asio::thread_pool(1);
  return relay->get_executor();
}

namespace {

/// Strands keep their state in a context. Each pool has one, for as long as it has workers.
class Contexts {
 public:
  using Context = boost::asio::execution_context;

  Context& of(const Pool& pool) {
    const detail::PoolId id = detail::PoolAccess::id(pool);
    const detail::Lock lock(mutex_);
    if (!contexts_.contains(id)) detail::PoolAccess::at_end(pool, [this, id] { take(id); });
    return contexts_[id];
  }

 private:
  using Map = std::map<detail::PoolId, Context>;

  // The caller destroys it, outside the lock.
  Map::node_type take(detail::PoolId id) {
    const detail::Lock lock(mutex_);
    return contexts_.extract(id);
  }

  detail::Mutex mutex_;
  Map contexts_ HODCART_GUARDED_BY(mutex_);
};

}  // namespace

Executor executor(Pool& pool, std::source_location where) {
  static auto* const contexts = new Contexts;
  if (pool.workers() == 0) throw Error("an Asio executor needs a pool with at least one worker");
  detail::PoolAccess::check_usable(pool);
  return {&pool, &contexts->of(pool), where};
}

}  // namespace hodcart
