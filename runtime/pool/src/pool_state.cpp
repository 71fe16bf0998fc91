#include "pool_state.hpp"

#include <cstdio>
#include <hodcart/detail/pool_access.hpp>

#include "exit.hpp"
#include "pool_registry.hpp"

namespace hodcart::detail {
namespace {

std::size_t capacity_of(const PoolOptions& options) {
  if (options.capacity > 0) return options.capacity;
  const std::size_t few = 4 * std::max(options.workers, 1);
  return options.handoff == Handoff::copy ? few : std::max(few, sharing_capacity);
}

}  // namespace

// A ring takes memory in proportion, so past the default capacity the overflow takes the rest.
PoolState::PoolState(const PoolOptions& options, PoolId id)
    : scheduler_(options, id, capacity_of(options),
                 std::min(capacity_of(options), sharing_capacity)),
      driver_(scheduler_, capacity_of(options)),
      exit_timeout_(options.exit_timeout) {}

void PoolState::at_end(std::function<void()> action) {
  const Lock lock(mutex_);
  end_actions_.push_back(std::move(action));
}

void PoolState::terminate() {
  scheduler_.close();
  driver_.drain();
  is_running_.store(false);
  scheduler_.join();
}

void PoolState::destroy() noexcept {
  if (std::uncaught_exceptions() > exceptions_at_start_) scheduler_.request_stops();
  if (!scheduler_.is_inside()) return shut_down();
  // A job cannot wait for itself, so another thread does. After `exit` the job never ends.
  if (is_exiting_thread()) return;
  try {
    std::thread([pool = shared_from_this()] { pool->shut_down(); }).detach();
  } catch (const std::exception& error) {
    log_line("a pool's workers are left asleep: ", error.what());
  }
}

void PoolState::shut_down() noexcept {
  const std::shared_ptr<PoolState> self = shared_from_this();
  // Another thread's driver call may be past its last effect. After `exit` it may never return.
  while (!driver_.take_role_for_good()) {
    if (is_exiting_thread()) return;
    std::this_thread::sleep_for(tuning::spin_time);
  }
  scheduler_.mark_dying();
  scheduler_.close();
  driver_.wait_for_jobs();
  is_running_.store(false);
  scheduler_.join();
  driver_.drop_callbacks(self);

  std::vector<std::function<void()>> actions;
  {
    const Lock lock(mutex_);
    actions.swap(end_actions_);
  }
  for (const auto& action : actions) action();
  scheduler_.failures().close();
  unregister_pool(scheduler_.id());
}

}  // namespace hodcart::detail
