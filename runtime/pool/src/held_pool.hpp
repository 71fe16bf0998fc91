#pragma once

#include "pool_registry.hpp"
#include "pool_state.hpp"

namespace hodcart::detail {

/// A pool, by its id, for the length of a call. One of its own jobs needs no look-up and no count.
class HeldPool {
 public:
  explicit HeldPool(PoolId id) noexcept {
    if (const RunningJob* job = RunningJob::of(id); job != nullptr && !is_inherited(id)) {
      scheduler = &job->scheduler;
    } else if (state_ = find_pool(id); state_) {
      scheduler = &state_->scheduler();
    }
  }

  [[nodiscard]] bool is_driver() const { return state_ && state_->driver().is_calling_thread(); }

  Scheduler* scheduler = nullptr;  // Null once the pool is destroyed.

 private:
  std::shared_ptr<PoolState> state_;
};

}  // namespace hodcart::detail
