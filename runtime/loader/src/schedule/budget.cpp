// Batches of examples of like length, dealt out to the ranks in turn. Each window of the order is
// sorted by length and cut into batches. Stored positions depend on every bit of this, so it can
// never change; tests/loader/dealt_test.cpp pins it.

#include <deque>
#include <hodcart/detail/bad_examples.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/lengths.hpp>
#include <hodcart/detail/mutex.hpp>
#include <numeric>

#include "dataset_order.hpp"

namespace hodcart::detail {
namespace {

struct Measured {
  std::int64_t length;
  std::int64_t ordinal;
  std::int64_t index;
};

struct Window {
  std::int64_t start = 0;
  std::vector<Measured> examples;
  std::vector<std::span<const Measured>> batches;
  std::vector<std::int64_t> rows_before{0};            // Of each batch, and then all rows.
  std::map<std::int64_t, std::exception_ptr> refused;  // By ordinal.
  std::string digest;                                  // Of which examples each batch has.
};

struct DealtBatch {
  std::shared_ptr<const Window> window;
  std::span<const Measured> rows;
};

/// What an epoch has after some point.
struct Remainder {
  std::int64_t steps = 0;
  std::int64_t rows = 0;
};

class BudgetSchedule final : public Schedule {
 public:
  BudgetSchedule(const ScheduleSpec& spec, const Dataset& dataset, std::int64_t of_epoch,
                 std::int64_t examples)
      : Schedule(of_epoch, examples),
        spec_(spec),
        dataset_(dataset),
        order_(spec, dataset, epoch, size),
        budget_(spec.max_tokens.value_or(0)),
        // Enough for some hundred batches, so that those next to each other differ by a percent.
        window_size_(128 * std::clamp<std::int64_t>(spec.batch_size, 128, 2048)) {}

  [[nodiscard]] std::optional<Step> step_at(Cursor cursor) const override {
    Step step{cursor, cursor};
    const std::int64_t batches = std::ssize(take(step.end));
    if (batches < (spec_.drop_last ? spec_.shard.world_size : 1)) return std::nullopt;
    return step;
  }
  [[nodiscard]] std::int64_t steps_from(Cursor cursor) const override {
    std::int64_t steps = 0;
    for (auto step = step_at(cursor); step; step = step_at(step->end)) ++steps;
    return steps;
  }
  [[nodiscard]] std::optional<Step> step_numbered(std::int64_t number) const override {
    std::optional<Step> step = number < 0 ? std::nullopt : step_at({});
    for (; step && number > 0; --number) step = step_at(step->end);
    return step;
  }
  [[nodiscard]] std::int64_t ordinals_read(Cursor cursor) const override {
    if (cursor.batch == 0 && cursor.row == 0) return cursor.next;
    return std::min(cursor.next + window_size_, size);
  }
  void check_equal_steps(Cursor cursor) const override {
    const std::optional<Remainder> left = remainder_to_share(cursor);
    if (!left || left->rows >= left->steps * spec_.shard.world_size) return;
    fail("epoch ", epoch, " has ", left->rows, " examples left, which cannot give each of ",
         spec_.shard.world_size, " ranks a batch in ", left->steps,
         " steps within max_tokens; set drop_last, or allow_empty_batches");
  }

  // A batch may have any of its window's examples.
  void visit_blocks(const Step& step, const BlockVisitor& visitor) const override {
    const bool is_expected = visitor.question == BlockVisitor::Question::expected;
    order_.visit_blocks({step.start.next, is_expected ? ordinals_read(step.end) : step.end.next},
                        visitor);
  }
  [[nodiscard]] BlockReading reading() const override { return order_.reading(1); }
  [[nodiscard]] std::string describe_blocks() const override { return order_.describe_blocks(); }
  [[nodiscard]] std::string describe_batches(Cursor cursor) const override {
    return cursor.batch == 0 && cursor.row == 0 ? "" : checked_window(cursor)->digest;
  }
  [[nodiscard]] std::int64_t lanes() const override { return order_.lanes(); }

  // Where there are fewer batches than ranks, the largest are cut, which keeps them in the budget.
  [[nodiscard]] StepRows rows_of(const Step& step) const override {
    Cursor cursor = step.start;
    const std::vector<DealtBatch> batches = take(cursor);
    if (std::ssize(batches) < spec_.shard.world_size) check_equal_steps(step.start);
    std::vector<std::int64_t> parts(batches.size(), 1);
    for (auto spare = spec_.shard.world_size - std::ssize(batches); spare > 0; --spare) {
      std::size_t largest = 0;
      for (std::size_t i = 1; i < parts.size(); ++i) {
        if (std::ssize(batches[i].rows) * (parts[largest] + 1) >
            std::ssize(batches[largest].rows) * (parts[i] + 1)) {
          largest = i;
        }
      }
      ++parts[largest];
    }
    std::size_t own = 0;
    std::int64_t part = spec_.shard.rank;
    while (part >= parts[own]) part -= parts[own++];

    StepRows rows{.key = example_key(spec_.order.seed, epoch, size)};
    const auto& [window, examples] = batches[own];
    for (std::int64_t i = part; i < std::ssize(examples); i += parts[own]) {
      if (const auto found = window->refused.find(examples[i].ordinal);
          found != window->refused.end()) {
        rows.refused.emplace(std::ssize(rows.indices), found->second);
      }
      rows.indices.push_back(examples[i].index);
      rows.ordinals.push_back(examples[i].ordinal);
      rows.lengths.push_back(examples[i].length);
    }
    return rows;
  }

 private:
  /// Nothing, unless every rank needs a row in every step and the epoch is in its last two windows.
  /// Looking further ahead would read every length before the first batch.
  [[nodiscard]] std::optional<Remainder> remainder_to_share(Cursor cursor) const {
    const std::int64_t world = spec_.shard.world_size;
    if (world == 1 || spec_.drop_last || spec_.allow_empty_batches) return std::nullopt;
    if (size - cursor.next > 2 * window_size_) return std::nullopt;
    std::int64_t batches = 0;
    std::int64_t rows = 0;
    for (; cursor.next < size; cursor = {cursor.next + window_size_}) {
      const std::shared_ptr<const Window> window = checked_window(cursor);
      batches += std::ssize(window->batches) - cursor.batch;
      rows += window->rows_before.back() - window->rows_before[cursor.batch] - cursor.row;
    }
    return Remainder{(batches + world - 1) / world, rows};
  }

  /// The most rows that a step may take and still leave one for each rank in each later step.
  [[nodiscard]] std::int64_t rows_to_spare(Cursor cursor) const {
    const std::int64_t world = spec_.shard.world_size;
    const std::optional<Remainder> left = remainder_to_share(cursor);
    if (!left || left->rows < left->steps * world) return size;
    return left->rows - (left->steps - 1) * world;
  }

  /// Moves the cursor over a batch for each rank, or over as many rows as can be spared.
  std::vector<DealtBatch> take(Cursor& cursor) const {
    std::vector<DealtBatch> batches;
    std::int64_t spare = rows_to_spare(cursor);
    while (std::ssize(batches) < spec_.shard.world_size && cursor.next < size && spare > 0) {
      const std::shared_ptr<const Window> window = checked_window(cursor);
      const std::span<const Measured> rest = window->batches[cursor.batch].subspan(cursor.row);
      const std::int64_t rows = std::min(std::ssize(rest), spare);
      batches.push_back({window, rest.first(rows)});
      spare -= rows;
      if (rows < std::ssize(rest)) {
        cursor.row += rows;
      } else if (cursor.batch + 1 < std::ssize(window->batches)) {
        cursor = {cursor.next, cursor.batch + 1};
      } else {
        cursor = {std::min(cursor.next + window_size_, size)};
      }
    }
    return batches;
  }

  [[nodiscard]] std::shared_ptr<const Window> checked_window(Cursor cursor) const {
    std::shared_ptr<const Window> window = window_at(cursor.next);
    if (cursor.next % window_size_ != 0 || cursor.batch >= std::ssize(window->batches) ||
        cursor.row >= std::ssize(window->batches[cursor.batch])) {
      fail_changed("the position is damaged, or the lengths have changed: epoch ", epoch,
                   " has no batch ", cursor.batch, " at example ", cursor.next);
    }
    return window;
  }

  std::shared_ptr<const Window> window_at(std::int64_t start) const {
    constexpr std::size_t kept = 3;  // The loop's, and those that prefetching has reached.
    const Lock lock(mutex_);
    for (const auto& window : recent_) {
      if (window->start == start) return window;
    }
    recent_.push_back(make_window(start));
    if (recent_.size() > kept) recent_.pop_front();
    return recent_.back();
  }

  [[nodiscard]] std::int64_t checked_length(std::int64_t index) const {
    const std::int64_t length = dataset_.length(index, epoch);
    if (length < 0) fail("its length is ", length);
    if (length > budget_) fail("its length is ", length, ", but max_tokens is ", budget_);
    return length;
  }

  [[nodiscard]] std::shared_ptr<const Window> make_window(std::int64_t start) const {
    const auto window = std::make_shared<Window>();
    window->start = start;
    const Mixing::Scope mixing(spec_.mixing.get());
    const BlockReading known = reading();
    const auto blocks = [&] {
      return known.blocks.empty() ? BlockLists{checked_blocks(dataset_)} : known.blocks;
    };
    const WantingLengths all(blocks, /*is_scattered=*/known.lanes == 0);
    std::vector<std::int64_t> indices(std::min(window_size_, size - start));
    std::iota(indices.begin(), indices.end(), start);
    order_.resolve(indices);
    std::vector<Measured>& examples = window->examples;
    examples.reserve(indices.size());
    for (const std::int64_t index : indices) {
      examples.push_back({-1, start + std::ssize(examples), index});
      try {
        examples.back().length = checked_length(index);
      } catch (...) {
        // The window's batches would then differ from those of the other ranks.
        if (!is_fault_of_example(std::current_exception())) throw;
        window->refused.emplace(examples.back().ordinal, std::current_exception());
      }
    }
    std::ranges::stable_sort(examples, {}, &Measured::length);

    // The refused come first, and join the first batch, so that skipping them empties none.
    auto first = examples.begin();
    std::int64_t rows = 0;
    for (auto next = first + std::ssize(window->refused); next != examples.end(); ++next, ++rows) {
      if (rows == spec_.batch_size || (rows > 0 && next->length > budget_ / (rows + 1))) {
        window->batches.emplace_back(std::exchange(first, next), next);
        rows = 0;
      }
    }
    window->batches.emplace_back(first, examples.end());
    if (spec_.shuffles_batches) {
      shuffle_in_place(std::span(window->batches),
                       stream_of(budget_stream, spec_.order.seed, epoch).child(start));
    }
    std::vector<std::int64_t> dealt;
    dealt.reserve(examples.size() + window->batches.size());
    for (const std::span<const Measured> batch : window->batches) {
      window->rows_before.push_back(window->rows_before.back() + std::ssize(batch));
      dealt.push_back(std::ssize(batch));
      for (const Measured& example : batch) dealt.push_back(example.ordinal);
    }
    window->digest = digest_of(dealt);
    return window;
  }

  const ScheduleSpec& spec_;
  const Dataset& dataset_;
  DatasetOrder order_;
  std::int64_t budget_;
  std::int64_t window_size_;
  mutable Mutex mutex_;
  mutable std::deque<std::shared_ptr<const Window>> recent_ HODCART_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<const Schedule> budget_schedule(const ScheduleSpec& spec, const Dataset& dataset,
                                                std::int64_t epoch, std::int64_t size) {
  return std::make_unique<BudgetSchedule>(spec, dataset, epoch, size);
}

}  // namespace hodcart::detail
