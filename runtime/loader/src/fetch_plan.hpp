#pragma once

#include <deque>
#include <hodcart/detail/remote.hpp>

#include "batch_context.hpp"

namespace hodcart::detail {

/// Goes through one loop's schedule ahead of its batches, and has the data that lies in stores
/// fetched. One reading thread owns it. Nothing here can fail: a batch fetches what it lacks
/// itself.
class FetchPlan {
 public:
  /// The dataset must outlive it.
  explicit FetchPlan(const Dataset& dataset) : dataset_(dataset) {}

  /// Call it for each step in turn, before its batch is started.
  void prepare(const EpochPlan& plan, const Step& step) noexcept;

 private:
  /// Gives the rows of the next step, or nothing at the epoch's end.
  std::optional<std::int64_t> add_step(const Schedule& schedule);

  const Dataset& dataset_;
  Fetching fetching_;
  std::int64_t steps_ = 0;
  std::int64_t epoch_ = -1;
  Cursor next_;
  std::deque<std::int64_t>
      bytes_before_;  // For each step that is ahead: what was wanted before it.
};

}  // namespace hodcart::detail
