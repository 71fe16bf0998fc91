#include "fetch_plan.hpp"

namespace hodcart::detail {

std::optional<std::int64_t> FetchPlan::add_step(const Schedule& schedule) {
  const std::optional<Step> step = schedule.step_at(next_);
  if (!step) return std::nullopt;
  next_ = step->end;
  bytes_before_.push_back(fetching_.bytes());
  StepRows rows = schedule.rows_of(*step);
  schedule.resolve(rows, 0, std::ssize(rows.indices));
  const std::int64_t size = dataset_.size();
  for (const std::int64_t index : rows.indices) {
    if (index >= 0 && index < size) dataset_.fetch_ahead(index, schedule.epoch, fetching_);
  }
  return std::ssize(rows.indices);
}

// It gains on the batches a little at each step, so that no step waits long for it.
void FetchPlan::prepare(const EpochPlan& plan, const Step& step) noexcept try {
  constexpr std::int64_t least_rows = 4096;
  constexpr int least_steps = 4;
  constexpr std::size_t most_steps_ahead = 1 << 16;
  if (!has_used_stores()) return;
  const Schedule& schedule = plan.schedule();
  if (!bytes_before_.empty()) bytes_before_.pop_front();
  if (std::exchange(epoch_, schedule.epoch) != schedule.epoch) bytes_before_.clear();
  if (bytes_before_.empty()) next_ = step.start;

  // Data that has been local so far is looked at only now and then.
  constexpr std::int64_t steps_between_looks = 256;
  const bool is_due = steps_ % steps_between_looks == 0;
  ++steps_;
  if (!fetching_.is_remote && !is_due) return;

  const Mixing::Scope mixing(plan.mixing().get());
  for (std::int64_t rows = 0, steps = 0; rows < least_rows || steps < least_steps; ++steps) {
    const bool is_far_enough =
        bytes_before_.size() >= most_steps_ahead ||
        (!bytes_before_.empty() &&
         fetching_.bytes() - bytes_before_.front() > Fetching::most_bytes_ahead());
    const std::optional<std::int64_t> added = is_far_enough ? std::nullopt : add_step(schedule);
    if (!added) return;
    rows += *added;
  }
} catch (...) {  // NOLINT(bugprone-empty-catch)
}

}  // namespace hodcart::detail
