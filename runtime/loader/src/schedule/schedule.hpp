#pragma once

#include <hodcart/dataset.hpp>
#include <map>

#include <hodcart/detail/mixing.hpp>
#include "../order.hpp"

namespace hodcart::detail {

/// A point between two steps of an epoch. It is the same on every rank.
struct Cursor {
  bool operator==(const Cursor&) const = default;
  std::int64_t next = 0;   // An ordinal in the order, or a sampler's batch.
  std::int64_t batch = 0;  // For a budget: the batches given out of the window that starts there.
  std::int64_t row = 0;    // For a budget: the rows given out of the batch after those.
};

/// One batch for each rank.
struct Step {
  Cursor start;
  Cursor end;
};

/// This rank's batch of a step.
struct StepRows {
  [[nodiscard]] std::int64_t ordinal_of(std::int64_t row) const {
    return ordinals.empty() ? first_ordinal + row * stride : ordinals[row];
  }

  std::vector<std::int64_t> indices{};
  StreamKey key{};  // A row's random stream is this one's child at its ordinal.
  std::int64_t first_ordinal = 0;
  std::int64_t stride = 1;
  std::vector<std::int64_t> ordinals{};
  std::vector<std::int64_t> lengths{};  // For a budget: what the dataset said of each row.
  std::map<std::int64_t, std::exception_ptr> refused{};  // Rows that fail without being filled.
};

/// How an order goes through a dataset's blocks.
struct BlockReading {
  BlockLists blocks{};
  /// How many this rank reads at once. It is 0 if the order takes no notice of blocks.
  std::int64_t lanes = 0;
};

/// What a loader gives out in one epoch, as opposed to how. Any thread may use it.
class Schedule {
 public:
  Schedule(std::int64_t of_epoch, std::int64_t examples) : epoch(of_epoch), size(examples) {}
  virtual ~Schedule() = default;

  /// Nothing, if the epoch has no more.
  [[nodiscard]] virtual std::optional<Step> step_at(Cursor cursor) const = 0;
  [[nodiscard]] virtual std::int64_t steps_from(Cursor cursor) const = 0;
  /// Nothing, if there is none of that number.
  [[nodiscard]] virtual std::optional<Step> step_numbered(std::int64_t number) const = 0;
  /// Throws Error if the steps from there on cannot be equal on all ranks.
  virtual void check_equal_steps(Cursor /*cursor*/) const {}

  /// For the reader. It may leave the indices to `resolve`, which is for the workers.
  [[nodiscard]] virtual StepRows rows_of(const Step& step) const = 0;
  virtual void resolve(StepRows& /*rows*/, std::int64_t /*first*/, std::int64_t /*count*/) const {}

  /// For the reader: the blocks that this rank's part of the step concerns, as far as the order
  /// lets it know them.
  virtual void visit_blocks(const Step& /*step*/, const BlockVisitor& /*visitor*/) const {}
  [[nodiscard]] virtual BlockReading reading() const { return {}; }
  /// For positions: the blocks, if the order depends on them.
  [[nodiscard]] virtual std::string describe_blocks() const { return {}; }
  /// For positions: the batches around the cursor, if its meaning depends on the lengths.
  [[nodiscard]] virtual std::string describe_batches(Cursor /*cursor*/) const { return {}; }
  /// For positions: the lanes of `Order::streamed`.
  [[nodiscard]] virtual std::int64_t lanes() const { return shuffled_whole; }

  /// The ordinal before which the steps up to there have read the order.
  [[nodiscard]] virtual std::int64_t ordinals_read(Cursor cursor) const { return cursor.next; }

  const std::int64_t epoch;
  const std::int64_t size;
};

/// What a forgotten shard would do to a loader.
inline constexpr std::string_view same_batches = "get the same batches";

/// What every epoch's schedule is made from.
struct ScheduleSpec {
  /// Throws Error for a bad option.
  ScheduleSpec(const Dataset& dataset, const LoaderOptions& options);

  [[nodiscard]] bool has_sampler() const { return sampler.draw != nullptr; }
  /// Ordinals in a whole step of an order. A step larger than any dataset counts as one just
  /// larger.
  [[nodiscard]] std::int64_t step_size() const;
  /// For positions: equal exactly when two specs of one seed agree. Only `streamed` has lanes.
  [[nodiscard]] std::string name(std::int64_t lanes) const;

  OrderSpec order;
  Shard shard;
  std::int64_t batch_size;
  bool drop_last;
  Sampler sampler;
  bool allow_empty_batches;
  std::optional<std::int64_t> max_tokens;
  bool shuffles_batches;
  bool limits_rows = true;  // Whether `batch_size` is the user's, and not made from the budget.
  std::shared_ptr<const Mixing> mixing;
};

/// Reads the dataset's size. The spec and the dataset must outlive the schedule.
std::unique_ptr<const Schedule> make_schedule(const ScheduleSpec& spec, const Dataset& dataset,
                                              std::int64_t epoch);

// The three kinds.
std::unique_ptr<const Schedule> even_schedule(const ScheduleSpec& spec, const Dataset& dataset,
                                              std::int64_t epoch, std::int64_t size);
std::unique_ptr<const Schedule> sampler_schedule(const ScheduleSpec& spec, std::int64_t epoch,
                                                 std::int64_t size);
std::unique_ptr<const Schedule> budget_schedule(const ScheduleSpec& spec, const Dataset& dataset,
                                                std::int64_t epoch, std::int64_t size);

/// Labels of streams within an epoch's. They can never change.
enum ScheduleStream : std::uint64_t { sampler_stream = 32, budget_stream, transform_stream };

inline StreamKey stream_of(ScheduleStream stream, std::uint64_t seed, std::int64_t epoch) {
  return StreamKey().child(seed).child(epoch).child(~std::uint64_t{0}).child(stream);
}

}  // namespace hodcart::detail
