#include "batch_work.hpp"

#include <hodcart/detail/bad_examples.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/pool_access.hpp>
#include <hodcart/detail/waits.hpp>

namespace hodcart::detail {
namespace {

// A helper costs a job and, often, a wake-up. This makes that small beside its work.
constexpr Clock::duration helper_time = std::chrono::microseconds(100);

StepRows rows_or_error(const Schedule& schedule, const Step& step, std::exception_ptr& error) {
  try {
    return schedule.rows_of(step);
  } catch (const Error&) {
    error = std::current_exception();
    return {};
  }
}

}  // namespace

BatchWork::BatchWork(BatchContext& context, std::shared_ptr<const EpochPlan> plan, const Step& step)
    : context_(context),
      plan_(std::move(plan)),
      step_(step),
      rows_(rows_or_error(plan_->schedule(), step, unplanned_)),
      row_count_(std::ssize(rows_.indices)),
      claims_(row_count_) {
  PoolAccess::check_usable(*context.pool);
  if (unplanned_) return;
  batch_->heading = plan_->heading_at(step.end);
  batch_->end = step.end;
  const c10::OptionalDeviceGuard on_device = context.on_device();
  if (const std::size_t bytes = context.arena_bytes.load(); bytes > 0) {
    arena_ = PinnedArena(
        {c10::Storage::use_byte_size_t(), static_cast<std::int64_t>(bytes), context.pinned});
  }
  if (context.memory) {
    const Clock::duration cost = context.stats.row_cost();
    const std::int64_t worthwhile =
        cost.count() == 0 ? row_count_ : std::min(row_count_, row_count_ * cost / helper_time);
    helper_count_ = std::max<std::int64_t>(std::min<std::int64_t>(worthwhile, context.workers), 1);
    if (context.pinned != nullptr || helper_count_ > 1) take_memory();
  }
  // A pool that refuses the job now is asked again, and its error thrown, when this batch is due.
  try {
    start_helpers();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

BatchWork::~BatchWork() {
  cancel();
  end_helpers();
}

void BatchWork::take_memory() {
  if (memory_.empty()) memory_ = context_.memory->take(row_count_, context_.pinned);
}

Future<void> BatchWork::submit_helper() {
  return PoolAccess::submit(*context_.pool, JobKind::prefetch, share([this] { help(); }));
}

void BatchWork::start_helpers() {
  PoolAccess::check_usable(*context_.pool);
  refuse_if_exiting(*context_.pool);
  helpers_.reserve(helper_count_);
  while (std::ssize(helpers_) < helper_count_) helpers_.push_back(submit_helper());
}

// Only a first helper calls late ones, so none is called after these have ended.
void BatchWork::end_helpers() noexcept {
  for (Future<void>& helper : helpers_) abandon(helper);
  helpers_.clear();
  for (Future<void>& helper : late_helpers_) abandon(helper);
}

// Only a pool that drops jobs makes this go round again.
void BatchWork::wait() {
  while (!is_awaited_) {
    if (helpers_.empty()) start_helpers();
    if (this_worker() < 0) wait_for_job_unless_over(helpers_.front());
    wait_for_one(*context_.pool, helpers_);
    end_helpers();
    is_awaited_ = is_finished_ || broken_;
  }
}

void BatchWork::send() {
  const c10::OptionalDeviceGuard on_device = context_.on_device();
  if (context_.pinned != nullptr && !arrival_) pin(*batch_, context_.pinned);
  if (context_.copier && !arrival_) arrival_ = context_.copier->start(*batch_);
}

void BatchWork::send_ahead() noexcept {
  if (!context_.copier || is_awaited_ || !is_ready()) return;
  try {
    wait();
    if (!broken_ && batch_->schema) send();
  } catch (...) {
    if (is_awaited_) broken_ = std::current_exception();
  }
}

Batch BatchWork::deliver(std::int64_t& skipped) {
  if (unplanned_) std::rethrow_exception(unplanned_);
  const bool has_to_wait = !is_ready();
  const Clock::time_point since = has_to_wait ? Clock::now() : Clock::time_point();
  wait();
  if (has_to_wait) PoolAccess::trace_loader_wait(*context_.pool, since);
  if (broken_) std::rethrow_exception(broken_);
  const LoaderOptions& options = context_.options;
  const BadExamplePolicy policy{options.on_error, options.max_skipped, options.on_skip};
  const auto position = [this] { return position_of(*batch_->heading, batch_->end); };
  // A failure that is no example's comes first, or the loop might go on past its rows.
  for (const auto& [row, failure] : failures_) {
    if (!is_fault_of_example(failure.cause)) policy.apply(failure, skipped, position);
  }
  for (const auto& [row, failure] : failures_) policy.apply(failure, skipped, position);
  send();
  if (context_.copier) context_.copier->receive(*batch_, *arrival_);
  context_.stats.add_batch(std::ssize(batch_->indices), std::ssize(failures_));
  return Batch(batch_);
}

}  // namespace hodcart::detail
