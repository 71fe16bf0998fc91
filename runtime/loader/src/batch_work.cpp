#include "batch_work.hpp"

#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>

#include <ctime>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/pool_access.hpp>

#include "stack_rows.hpp"

namespace hodcart::detail {
namespace {

using namespace std::chrono_literals;

// A run of rows costs an atomic claim and a look at the clock; a helper costs a job and, often, a
// wake-up. These times make each of them small beside its work.
constexpr Clock::duration run_time = 20us;
constexpr Clock::duration helper_time = 100us;
constexpr std::int64_t longest_run = 256;
// Small rows take less time than a cache miss.
constexpr std::int64_t rows_expected_ahead = 2;

// It moves only every few milliseconds, but costs a fifth of the precise clock.
auto coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::pair(now.tv_sec, now.tv_nsec);
}

void print_skipped(const SkippedExample& example) {
  const std::string line =
      concat("hodcart: skipped example ", example.index, ": ", printable(example.message), '\n');
  std::fputs(line.c_str(), stderr);
}

}  // namespace

BatchWork::BatchWork(Workshop& shop, const Step& step)
    : shop_(shop),
      order_(shop.plan->order, step.epoch),
      rows_(shop.plan->rows_in(step)),
      batch_(std::make_shared<BatchData>(shop.plan, step, std::vector<std::int64_t>(rows_),
                                         std::vector<BatchField>(shop.plan->fields.size()))),
      buffers_(shop.plan->fields.size()) {
  PoolAccess::check_usable(*shop.options.pool);
  const std::int64_t most_rows = std::min(shop.plan->batch_size, shop.plan->order.size);
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    if (const FieldPlan& field = shop.plan->fields[i]; field.extent == Extent::fixed) {
      buffers_[i] = shop.buffers[i].take(rows_ * field.unit_bytes, most_rows * field.unit_bytes);
    } else {
      batch_->fields[i].rows.resize(rows_);
    }
  }
  const Clock::duration cost = shop.stats.row_cost();
  const std::int64_t worthwhile = cost == 0ns ? rows_ : std::min(rows_, rows_ * cost / helper_time);
  helper_count_ =
      std::max<std::int64_t>(std::min<std::int64_t>(worthwhile, shop.options.workers), 1);
  // A pool that refuses the job now is asked again, and its error thrown, at this batch's turn.
  try {
    start_helpers();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

BatchWork::~BatchWork() {
  cancel();
  for (Future<void>& helper : helpers_) abandon(helper);
}

void BatchWork::start_helpers() {
  PoolAccess::check_usable(*shop_.options.pool);
  refuse_if_exiting(*shop_.options.pool);
  helpers_.reserve(helper_count_);
  while (std::ssize(helpers_) < helper_count_) {
    helpers_.push_back(
        PoolAccess::submit(*shop_.options.pool, JobKind::prefetch, share([this] { help(); })));
  }
}

// Once one helper has ended, every row is claimed, and helpers that are still queued behind other
// jobs are not needed. Only a pool that drops jobs makes this go round again.
void BatchWork::wait() {
  do {
    if (helpers_.empty()) start_helpers();
    helpers_.front().wait();
    for (Future<void>& helper : helpers_) abandon(helper);
    helpers_.clear();
  } while (!is_finished_ && !broken_);
}

void BatchWork::help() noexcept {
  const c10::InferenceMode ordinary_tensors(false);
  const c10::NoGradGuard no_grad;
  const Clock::time_point started = Clock::now();
  std::int64_t filled = 0;
  try {
    filled = fill_rows(started);
    if (filled == 0 && rows_ > 0) return;
    if (filled_.fetch_add(filled, std::memory_order_acq_rel) + filled == rows_) finish();
  } catch (...) {
    const std::lock_guard lock(mutex_);
    broken_ = std::current_exception();
  }
  shop_.stats.add_work(Clock::now() - started, filled);
}

std::int64_t BatchWork::fill_rows(Clock::time_point started) {
  std::optional<RowFiller> filler;  // Until a claim succeeds, the batch may be finished already.
  Clock::duration cost = shop_.stats.row_cost();
  const std::int64_t fair_share = (rows_ + helper_count_ - 1) / helper_count_;
  std::int64_t filled = 0;
  while (!is_cancelled_.load(std::memory_order_relaxed) && !is_process_exiting()) {
    const std::int64_t affordable = cost == 0ns ? 1 : run_time / cost;
    const std::int64_t wanted =
        std::max<std::int64_t>(std::min({affordable, fair_share, longest_run}), 1);
    const std::int64_t first = claimed_.fetch_add(wanted, std::memory_order_relaxed);
    const std::int64_t count = std::min(wanted, rows_ - first);
    if (count <= 0) break;
    if (!filler) filler.emplace(*batch_, buffers_);
    fill_run(*filler, first, count, started);
    filled += count;

    const Clock::time_point ended = Clock::now();
    cost = (ended - std::exchange(started, ended)) / count;
    if (count == 1) shop_.stats.note_example(batch_->indices[first], cost);
  }
  return filled;
}

void BatchWork::fill_run(RowFiller& filler, std::int64_t first, std::int64_t count,
                         Clock::time_point start) {
  const Plan& plan = *shop_.plan;
  const std::span<std::int64_t> indices = std::span(batch_->indices).subspan(first, count);
  for (std::int64_t i = 0; i < count; ++i) indices[i] = plan.place_of(step(), first + i);
  order_.resolve(indices);

  auto tick = coarse_time();
  for (std::int64_t row = first, expected = 0; row < first + count; ++row) {
    for (; expected < count && first + expected <= row + rows_expected_ahead; ++expected) {
      shop_.dataset->expect(indices[expected]);
    }
    try {
      filler.fill(*shop_.dataset, row, order_.random_at(plan.place_of(step(), row)));
    } catch (...) {
      const std::exception_ptr cause = std::current_exception();
      const std::lock_guard lock(mutex_);
      failed_rows_.try_emplace(row, batch_->indices[row], describe(cause), cause);
    }
    // A run was meant to be short, so a row in which the coarse clock moved took what is over.
    if (const auto now = coarse_time(); now != std::exchange(tick, now)) {
      const Clock::time_point ended = Clock::now();
      shop_.stats.note_example(batch_->indices[row],
                               ended - std::exchange(start, ended) - run_time);
    }
  }
}

void BatchWork::finish() {
  if (failed_rows_.empty() || shop_.options.on_error == OnError::skip) {
    std::vector<std::int64_t> skipped;
    skipped.reserve(failed_rows_.size());
    for (const auto& [row, example] : failed_rows_) skipped.push_back(row);
    stack_rows(shop_, *batch_, buffers_, skipped);
    if (shop_.copier) arrival_ = shop_.copier->start(*batch_);
  }
  is_finished_ = true;
}

ExampleError BatchWork::error_for(const SkippedExample& example, std::string_view more) const {
  return {concat("example ", example.index, " failed: ", example.message, more), example.index,
          example.cause, shop_.plan->position_after(step())};
}

Batch BatchWork::deliver(std::int64_t& skipped) {
  const bool has_to_wait = !is_ready();
  const Clock::time_point since = has_to_wait ? Clock::now() : Clock::time_point();
  wait();
  if (has_to_wait) PoolAccess::trace_loader_wait(*shop_.options.pool, since);
  if (broken_) std::rethrow_exception(broken_);
  const LoaderOptions& options = shop_.options;
  for (const auto& [row, example] : failed_rows_) {
    if (options.on_error != OnError::skip) throw error_for(example, "");
    if (++skipped > options.max_skipped) {
      throw error_for(example,
                      concat(" (that is more than max_skipped, ", options.max_skipped, ")"));
    }
    options.on_skip ? options.on_skip(example) : print_skipped(example);
  }
  if (arrival_) shop_.copier->receive(*batch_, *arrival_);
  shop_.stats.add_batch(std::ssize(batch_->indices), std::ssize(failed_rows_));
  return Batch(batch_);
}

}  // namespace hodcart::detail
