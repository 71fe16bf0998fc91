#include "pipeline.hpp"

#include <hodcart/detail/describe.hpp>

namespace hodcart::detail {

Pipeline LoaderCore::take_over(const Step& first, std::int64_t& likely_next_epoch) {
  Pipeline found;
  {
    const std::lock_guard lock(mutex_);
    found.queue.swap(left_.queue);
    const bool repeats = std::exchange(last_epoch_, first.epoch) == first.epoch;
    const bool is_last = first.epoch == std::numeric_limits<std::int64_t>::max();
    likely_next_epoch = first.epoch + (repeats || is_last ? 0 : 1);
  }
  if (found.queue.empty() || found.queue.front()->step() != first) return {};
  return found;
}

void LoaderCore::leave(Pipeline& pipeline) {
  const std::lock_guard lock(mutex_);
  left_.queue.swap(pipeline.queue);
}

/// Splits the reader's time into that in the loader and that in the loop's body.
class Pass::InLoader {
 public:
  explicit InLoader(Pass& pass) : pass_(pass) {}
  InLoader(const InLoader&) = delete;
  InLoader& operator=(const InLoader&) = delete;
  ~InLoader() {
    const Clock::time_point now = Clock::now();
    pass_.core_->shop.stats.add_reading(now - entered_,
                                        entered_ - std::exchange(pass_.left_loader_, now));
  }

 private:
  Pass& pass_;
  Clock::time_point entered_ = Clock::now();
};

Pass::Pass(std::shared_ptr<LoaderCore> core, std::int64_t epoch, std::int64_t start)
    : core_(std::move(core)), step_(core_->shop.plan->step_at(epoch, start)) {
  if (is_over()) return;
  const InLoader timing(*this);
  pipeline_ = core_->take_over(*step_, next_epoch_);
  if (core_->shop.options.workers > 0) top_up();
}

// A loop that breaks in its last batch has still used the whole epoch.
Pass::~Pass() {
  if (is_over() || !batch_ || core_->shop.plan->step_at(step_->epoch, step_->end)) return;
  pipeline_.queue.pop_front();
  core_->leave(pipeline_);
}

void Pass::top_up() {
  Workshop& shop = core_->shop;
  auto& queue = pipeline_.queue;
  // A slow reader's main cost is waking a worker, so with plenty ready it asks for two at once.
  constexpr int plenty = 4;
  if (std::ssize(queue) >= std::max(*shop.options.prefetch, plenty) && queue.back()->is_ready())
    return;
  const std::int64_t own_steps = shop.plan->steps_from(step_->start);
  while (std::ssize(queue) <= *shop.options.prefetch) {
    std::optional<Step> next = step_;
    if (std::ssize(queue) == own_steps) {
      if (!shop.options.prefetch_next_epoch) return;
      next = shop.plan->step_at(next_epoch_, 0);
    } else if (!queue.empty()) {
      next = shop.plan->step_at(queue.back()->step().epoch, queue.back()->step().end);
    }
    if (!next) return;
    queue.push_back(std::make_unique<BatchWork>(shop, *next));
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
}

const Batch& Pass::current() {
  resolve();
  if (error_) std::rethrow_exception(error_);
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
  batch_.reset();
  error_ = nullptr;
  pipeline_.queue.pop_front();
  step_ = core_->shop.plan->step_at(step_->epoch, step_->end);
  if (is_over()) {
    core_->leave(pipeline_);
  } else if (core_->shop.options.workers > 0) {
    top_up();
  }
}

}  // namespace hodcart::detail
