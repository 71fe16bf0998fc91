#pragma once

#include <atomic>
#include <hodcart/detail/mutex.hpp>
#include <vector>

namespace hodcart::detail {

struct RowRun {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// Hands out a batch's rows to the workers that fill it.
class RowClaims {
 public:
  explicit RowClaims(std::int64_t rows) : rows_(rows) {}

  /// Up to `wanted` rows; none if all are claimed.
  RowRun claim(std::int64_t wanted) {
    if (has_returned_.load()) [[unlikely]] {
      const Lock lock(mutex_);
      if (!returned_.empty()) {
        RowRun& rest = returned_.back();
        const RowRun run{rest.first, std::min(wanted, rest.count)};
        rest = {rest.first + run.count, rest.count - run.count};
        if (rest.count == 0) returned_.pop_back();
        return run;
      }
    }
    const std::int64_t first = claimed_.fetch_add(wanted, std::memory_order_relaxed);
    return {first, std::clamp<std::int64_t>(rows_ - first, 0, wanted)};
  }

  /// The caller must go on claiming, since the other workers may have left.
  void give_back(RowRun run) {
    const Lock lock(mutex_);
    returned_.push_back(run);
    has_returned_.store(true);
  }

 private:
  const std::int64_t rows_;
  std::atomic<std::int64_t> claimed_ = 0;
  std::atomic<bool> has_returned_ = false;
  Mutex mutex_;
  std::vector<RowRun> returned_ HODCART_GUARDED_BY(mutex_);
};

}  // namespace hodcart::detail
