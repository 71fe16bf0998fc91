// What a batch's helpers do.

#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>

#include <ctime>
#include <hodcart/datasets.hpp>
#include <hodcart/detail/bad_examples.hpp>
#include <hodcart/detail/block_pins.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/pool_access.hpp>
#include <hodcart/detail/tensor_parts.hpp>
#include <hodcart/detail/waits.hpp>
#include <numeric>

#include "batch_work.hpp"

namespace hodcart::detail {
namespace {

// A run of rows costs an atomic claim and a look at the clock. This makes those small beside it.
constexpr Clock::duration run_time = std::chrono::microseconds(20);
constexpr std::int64_t longest_run = 512;
// Small rows take less time than a cache miss.
constexpr std::int64_t rows_expected_ahead = 6;

// It moves only every few milliseconds, but costs a fifth of the precise clock.
auto coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::pair(now.tv_sec, now.tv_nsec);
}

Dict batch_of_no_rows(const Dataset& dataset) {
  Dict tensors;
  for (const Field& field : dataset.fields()) {
    tensors.set(field.name, field_view(allocate_storage(0), field, {0}));
  }
  return tensors;
}

}  // namespace

struct BatchWork::Helper {
  Helper(const BatchMemory& source, std::span<FieldMemory> memory, FillContext& context)
      : cursor(source.schema(), memory, context, source.chunks()),
        tries_runs(source.schema().is_all_fixed()) {}
  RowCursor cursor;
  bool tries_runs;
  BlockPins pins;
};

void BatchWork::help() noexcept {
  const c10::InferenceMode ordinary_tensors(false);
  const c10::NoGradGuard no_grad;
  const Mixing::Scope mixing(plan_->mixing().get());
  const WaitsEndWhen over([this] { return is_stopped(); });
  const Clock::time_point started = Clock::now();
  std::int64_t filled = 0;
  try {
    if (context_.memory) {
      if (helper_count_ == 1 && !has_called_more_.load()) take_memory();
      filled = fill_rows(started);
      if (filled == 0 && row_count_ > 0) return;
      if (filled_.fetch_add(filled, std::memory_order_acq_rel) + filled == row_count_) finish();
    } else if (!is_stopped()) {
      make_whole();
      finish();
    }
  } catch (...) {
    const Lock lock(mutex_);
    broken_ = std::current_exception();
  }
  context_.stats.add_work(Clock::now() - started, filled);
}

bool BatchWork::is_stopped() const {
  return is_cancelled_.load(std::memory_order_relaxed) || is_process_exiting();
}

std::int64_t BatchWork::fill_rows(Clock::time_point started) {
  std::optional<Helper> helper;  // Until a claim succeeds, the batch may be finished already.
  // Late helpers come because rows have turned slow, which the mean does not show yet.
  Clock::duration cost = has_called_more_.load() ? Clock::duration() : context_.stats.row_cost();
  const std::int64_t fair_share = (row_count_ + helper_count_ - 1) / helper_count_;
  std::int64_t filled = 0;
  while (!is_stopped()) {
    // Rows that are copied together gain from a longer run.
    const std::int64_t affordable =
        cost.count() == 0 ? 1 : run_time * (filled > 0 && helper->tries_runs ? 4 : 1) / cost;
    RowRun run =
        claims_.claim(std::max<std::int64_t>(std::min({affordable, fair_share, longest_run}), 1));
    if (run.count == 0) break;
    if (!helper) helper.emplace(*context_.memory, memory_, plan_->fill_context());
    plan_->schedule().resolve(rows_, run.first, run.count);
    if (!fill_at_once(*helper, run)) run.count = fill_each(*helper, run, started);
    filled += run.count;

    const Clock::time_point ended = Clock::now();
    cost = std::max((ended - std::exchange(started, ended)) / run.count, Clock::duration(1));
    if (run.count == 1) context_.stats.note_example(rows_.indices[run.first], cost);
    if (run.count == 1 && cost > 10 * run_time) call_more_helpers();
    if (cost > run_time) helper->pins.release();
  }
  if (helper && !context_.memory->schema().is_all_fixed()) {
    const Lock lock(mutex_);
    helper->cursor.hand_over_chunks(chunks_);
  }
  return filled;
}

bool BatchWork::fill_at_once(Helper& helper, RowRun run) {
  if (!helper.tries_runs || !rows_.refused.empty()) return false;
  std::array<std::int64_t, longest_run> rows;
  std::iota(rows.begin(), rows.begin() + run.count, run.first);
  try {
    helper.tries_runs = context_.dataset->fill_rows(RowAccess::rows(
        context_.memory->schema(), *context_.dataset, helper.cursor.first_row(),
        std::span(rows).first(run.count), std::span(rows_.indices).subspan(run.first, run.count),
        plan_->schedule().epoch));
  } catch (...) {
    helper.tries_runs = false;  // One by one, the failure will have its example.
  }
  return helper.tries_runs;
}

// A run was meant to be short. So once the coarse clock moves, rows may have turned slow: it gives
// back the rest, and returns how many it has filled.
std::int64_t BatchWork::fill_each(Helper& helper, RowRun run, Clock::time_point start) {
  const Dataset& dataset = *context_.dataset;

  const std::int64_t epoch = plan_->schedule().epoch;
  const std::int64_t end = run.first + run.count;
  const auto tick = coarse_time();
  for (std::int64_t row = run.first, expected = row; row < end; ++row) {
    for (; expected < end && expected <= row + rows_expected_ahead; ++expected) {
      dataset.expect(rows_.indices[expected]);
    }
    try {
      if (row > doomed_after_.load(std::memory_order_relaxed)) [[unlikely]]
        rethrow_doom();
      if (!rows_.refused.empty() && rows_.refused.contains(row)) {
        std::rethrow_exception(rows_.refused.at(row));
      }
      dataset.fill(helper.cursor.point_at(row, &dataset, rows_.indices[row], epoch,
                                          Random(rows_.key.child(rows_.ordinal_of(row)))));
      helper.cursor.finish(row);
    } catch (...) {
      note_failure(row, std::current_exception(),
                   helper.cursor.name_behind(std::current_exception()));
    }
    if (coarse_time() != tick) [[unlikely]] {
      context_.stats.note_example(rows_.indices[row], Clock::now() - start - run_time);
      if (row + 1 < end) claims_.give_back({row + 1, end - row - 1});
      return row + 1 - run.first;
    }
  }
  return run.count;
}

void BatchWork::call_more_helpers() {
  const std::int64_t missing = std::min<std::int64_t>(context_.workers, row_count_) - helper_count_;
  if (missing <= 0 || has_called_more_.exchange(true)) return;
  late_helpers_.reserve(missing);
  while (std::ssize(late_helpers_) < missing) late_helpers_.push_back(submit_helper());
}

void BatchWork::note_failure(std::int64_t row, const std::exception_ptr& cause, std::string name) {
  const std::int64_t index = rows_.indices[row];
  if (name.empty()) name = context_.dataset->name_of(index);
  SkippedExample failure{index, describe(cause), cause, std::move(name)};
  const Lock lock(mutex_);
  failures_.emplace(row, std::move(failure));
  if (!is_fault_of_example(cause) && row < doomed_after_.load()) doomed_after_.store(row);
}

// The batch is lost, and a store that is down would keep each of its other rows waiting as long.
void BatchWork::rethrow_doom() {
  const Lock lock(mutex_);
  std::rethrow_exception(failures_.at(doomed_after_.load()).cause);
}

// If the batch fails, its examples are read one by one, to find those that are to blame.
void BatchWork::make_whole() {
  const Dataset& dataset = *context_.dataset;
  const auto make = [&] {
    batch_->set_tensors(batch_->indices.empty() ? batch_of_no_rows(dataset)
                                                : dataset.make_batch(batch_->indices));
  };
  plan_->schedule().resolve(rows_, 0, row_count_);
  for (const auto& [row, cause] : rows_.refused) note_failure(row, cause);
  std::exception_ptr first_error;
  if (failures_.empty()) {
    try {
      batch_->indices = rows_.indices;
      return make();
    } catch (...) {
      first_error = std::current_exception();
    }
  }
  const auto blame = [&](auto read) {
    for (std::int64_t row = 0; row < row_count_; ++row) {
      try {
        if (!failures_.contains(row)) read(rows_.indices[row]);
      } catch (...) {
        note_failure(row, std::current_exception());
      }
    }
  };
  blame([&](std::int64_t index) { return dataset.make_batch({&index, 1}); });
  // If each can be read, some may differ from the dataset's fields.
  if (failures_.empty()) blame([&](std::int64_t index) { return example(dataset, index); });
  batch_->indices.clear();
  for (std::int64_t row = 0; row < row_count_; ++row) {
    if (!failures_.contains(row)) batch_->indices.push_back(rows_.indices[row]);
  }
  if (failures_.empty()) std::rethrow_exception(first_error);
  if (context_.options.on_error == OnError::skip) make();
}

// The batch was chosen by the lengths that the dataset stated, which may not be those that it
// wrote.
void BatchWork::check_budget() const {
  const Schema& schema = context_.memory->schema();
  const bool has_padded = std::ranges::count(schema.fields(), Extent::padded, &Field::extent) > 0;
  const Extent counted = has_padded ? Extent::padded : Extent::ragged;
  const std::int64_t rows = row_count_ - std::ssize(failures_);
  for (std::int64_t row = 0; row < row_count_; ++row) {
    if (failures_.contains(row)) continue;
    const CheckedField* longest = nullptr;
    std::int64_t length = 0;
    bool has_stated_length = false;
    for (std::size_t i = 0; i < schema.size(); ++i) {
      if (schema[i].extent == Extent::fixed) continue;
      const std::int64_t own =
          memory_[i].sizes[row * schema[i].shape.size() + schema[i].length_dim];
      has_stated_length = has_stated_length || own == rows_.lengths[row];
      if (schema[i].extent != counted || own <= length) continue;
      longest = &schema[i];
      length = own;
    }
    if (length <= *context_.spec.max_tokens / rows) continue;
    // Lengths may measure just one of several fields, such as a translation's source.
    if (has_stated_length && !context_.dataset->may_outgrow_lengths()) continue;
    fail("a batch would exceed max_tokens: example ", rows_.indices[row],
         " is said to have the length ", rows_.lengths[row], ", but its field ",
         quote(longest->name), " has ", length,
         "; state the lengths with hodcart::with_lengths, after any transform");
  }
}

// The pinned allocator rounds up to a power of two anyway, which leaves room for larger batches.
void BatchWork::pin_in_arena() {
  arena_.forget_refusals();
  pin(*batch_, context_.pinned, arena_);
  if (arena_.bytes_wanted() > context_.arena_bytes.load()) {
    context_.arena_bytes.store(std::bit_ceil(arena_.bytes_wanted()));
  }
}

void BatchWork::finish() {
  if (failures_.empty() || context_.options.on_error == OnError::skip) {
    if (context_.memory) {
      if (context_.spec.max_tokens) check_budget();
      std::vector<std::int64_t> skipped;
      skipped.reserve(failures_.size());
      for (const auto& [row, example] : failures_) skipped.push_back(row);
      batch_->indices = std::move(rows_.indices);
      // A transform may well replace the padded tensors.
      const bool is_final = context_.pinned != nullptr && !context_.options.transform;
      context_.memory->stack(memory_, skipped, *batch_, is_final ? &arena_ : nullptr);
      chunks_.clear();
      context_.note_size(*batch_);
    }
    if (context_.options.transform) {
      Random random(stream_of(transform_stream, context_.spec.order.seed, plan_->schedule().epoch)
                        .child(step_.start.next)
                        .child(step_.start.batch)
                        .child(context_.spec.shard.rank));
      Dict tensors = batch_->tensors();
      context_.options.transform(tensors, random);
      batch_->set_tensors(tensors);
    }
    if (context_.options.transform || !context_.memory) context_.note_size(*batch_);
    if (context_.pinned != nullptr) pin_in_arena();
    if (context_.options.allocator != nullptr) move_to(context_.options.allocator, *batch_);
  }
  is_finished_ = true;
}

}  // namespace hodcart::detail
