#pragma once

#include "driver.hpp"

namespace hodcart::detail {

/// All of a pool but its handle. A call whose effect can let the owner destroy the Pool holds a
/// reference to this, or else the driver's role, for which the destructor waits.
class PoolState : public std::enable_shared_from_this<PoolState> {
 public:
  PoolState(const PoolOptions& options, PoolId id);

  [[nodiscard]] Scheduler& scheduler() { return scheduler_; }
  [[nodiscard]] Driver& driver() { return driver_; }
  [[nodiscard]] bool is_running() const { return is_running_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::chrono::milliseconds exit_timeout() const { return exit_timeout_; }
  [[nodiscard]] std::thread::id maker() const { return maker_; }

  void at_end(std::function<void()> action);
  /// For the driver. Finishes the jobs and joins the workers.
  void terminate();
  /// What the Pool's destructor does, from wherever that is called.
  void destroy() noexcept;

 private:
  void shut_down() noexcept;

  Scheduler scheduler_;
  Driver driver_;
  std::atomic<bool> is_running_ = true;
  const std::chrono::milliseconds exit_timeout_;
  const std::thread::id maker_ = std::this_thread::get_id();
  const int exceptions_at_start_ = std::uncaught_exceptions();
  Mutex mutex_;
  std::vector<std::function<void()>> end_actions_ HODCART_GUARDED_BY(mutex_);
};

}  // namespace hodcart::detail
