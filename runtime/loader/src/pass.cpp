#include "pass.hpp"

#include <hodcart/detail/describe.hpp>

namespace hodcart::detail {

std::shared_ptr<const EpochPlan> LoaderState::plan(std::int64_t epoch,
                                                   const Value& position) const {
  std::shared_ptr<const ScheduleSpec> base = shared_spec;
  if (const Lock lock(mutex_); epoch >= kept_from_epoch_) base = kept_spec_;
  return std::make_shared<const EpochPlan>(resumed_spec(std::move(base), *dataset, position, epoch),
                                           *dataset, epoch);
}

void LoaderState::keep_mixing(const EpochPlan& resumed, std::int64_t first_epoch) {
  if (!dataset->changes_with_epoch()) return;
  auto changed = std::make_shared<ScheduleSpec>(spec);
  changed->mixing = resumed.mixing();
  std::shared_ptr<const ScheduleSpec> kept = std::move(changed);
  const Lock lock(mutex_);
  const bool is_same = kept_spec_->mixing == resumed.mixing();
  kept_from_epoch_ = is_same ? std::min(kept_from_epoch_, first_epoch) : first_epoch;
  kept_spec_.swap(kept);
}

Pipeline LoaderState::take_over(const EpochPlan& plan, Cursor start,
                                std::int64_t& likely_next_epoch) {
  const Schedule& schedule = plan.schedule();
  Pipeline found;
  {
    const Lock lock(mutex_);
    found.queue.swap(left_.queue);
    const bool repeats = std::exchange(last_epoch_, schedule.epoch) == schedule.epoch;
    const bool is_last = schedule.epoch == std::numeric_limits<std::int64_t>::max();
    likely_next_epoch = schedule.epoch + (repeats || is_last ? 0 : 1);
  }
  if (found.queue.empty() || found.queue.front()->step().start != start) return {};
  if (!found.queue.front()->plan()->has_same_batches(plan)) return {};
  return found;
}

void LoaderState::leave(Pipeline& pipeline) {
  const Lock lock(mutex_);
  left_.queue.swap(pipeline.queue);
}

/// Splits the reader's time into that in the loader and that in the loop's body.
class Pass::InLoader {
 public:
  explicit InLoader(Pass& pass) : stats_(pass.loader_->stats), left_(pass.left_loader_) {}
  InLoader(const InLoader&) = delete;
  InLoader& operator=(const InLoader&) = delete;
  ~InLoader() {
    const Clock::time_point now = Clock::now();
    stats_.add_reading(now - entered_, entered_ - std::exchange(left_, now));
  }

 private:
  StatsRecorder& stats_;
  Clock::time_point& left_;
  Clock::time_point entered_ = Clock::now();
};

Pass::Pass(std::shared_ptr<LoaderState> loader, std::shared_ptr<const EpochPlan> plan,
           std::optional<Cursor> start)
    : loader_(std::move(loader)), plan_(std::move(plan)) {
  if (!start) return;
  const InLoader timing(*this);
  step_ = plan_->schedule().step_at(*start);
  if (!step_) return;
  pipeline_ = loader_->take_over(*plan_, *start, next_epoch_);
  if (!pipeline_.queue.empty()) plan_ = pipeline_.queue.front()->plan();
  blocks_.start(plan_->schedule(), /*warns=*/!loader_->has_looped.exchange(true));
  if (loader_->workers > 0) top_up();
}

// A loop that breaks in its last batch has still used the whole epoch.
Pass::~Pass() {
  auto& queue = pipeline_.queue;
  if (!batch_ || queue.size() < 2 || queue[1]->plan() == plan_) return;
  queue.pop_front();
  loader_->leave(pipeline_);
}

void Pass::start_batch(std::shared_ptr<const EpochPlan> plan, const Step& step) {
  fetching_.prepare(*plan, step);
  blocks_.prepare(plan->schedule(), step);
  pipeline_.queue.push_back(std::make_unique<BatchWork>(*loader_, std::move(plan), step));
}

void Pass::top_up() {
  auto& queue = pipeline_.queue;
  if (queue.empty() && step_) start_batch(plan_, *step_);
  // A slow reader's main cost is waking a worker, so with plenty ready it asks for two at once.
  constexpr int plenty = 4;
  const int prefetch = loader_->prefetch(queue.front()->rows());
  if (std::ssize(queue) >= std::max(prefetch, plenty) && queue.back()->is_ready()) return;
  while (!has_run_out_ && std::ssize(queue) <= prefetch) {
    std::shared_ptr<const EpochPlan> plan = queue.back()->plan();
    std::optional<Step> next = plan->schedule().step_at(queue.back()->step().end);
    if (!next && plan == plan_ && loader_->may_fill_between_loops()) {
      try {
        plan = loader_->plan(next_epoch_);
        next = plan->schedule().step_at({});
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is for that epoch to throw.
      }
    }
    has_run_out_ = !next;
    if (next) start_batch(std::move(plan), *next);
  }
}

void Pass::resolve() {
  if (is_over()) fail("the epoch has no more batches");
  if (batch_ || error_) return;
  const InLoader timing(*this);
  top_up();
  try {
    batch_ = pipeline_.queue.front()->deliver(skipped_);
  } catch (...) {
    error_ = std::current_exception();
  }
  if (pipeline_.queue.size() > 1) pipeline_.queue[1]->send_ahead();
}

const Batch& Pass::current() {
  resolve();
  if (!batch_) std::rethrow_exception(error_);
  return *batch_;
}

void Pass::advance() {
  const bool was_read = batch_ || error_;
  resolve();
  const std::exception_ptr error = error_;
  step_forward();
  if (error && !was_read) std::rethrow_exception(error);
}

// The old batch goes first, so that the new one can have its buffers.
void Pass::step_forward() {
  const InLoader timing(*this);
  blocks_.finish(plan_->schedule(), *step_);
  step_ = plan_->schedule().step_at(step_end());
  batch_.reset();
  error_ = nullptr;
  pipeline_.queue.pop_front();
  if (is_over()) {
    loader_->leave(pipeline_);
  } else if (loader_->workers > 0) {
    top_up();
  }
}

}  // namespace hodcart::detail
