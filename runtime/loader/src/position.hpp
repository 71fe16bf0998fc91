#pragma once

// Stored positions. docs/loader.md has their keys.

#include <hodcart/detail/row_cursor.hpp>

#include "schedule/schedule.hpp"

namespace hodcart::detail {

/// All that the positions of a stretch of one epoch have in common. It outlives the loader.
struct PositionHeading {
  bool operator==(const PositionHeading&) const = default;

  std::int64_t epoch = 0;
  std::uint64_t seed = 0;
  std::string order;
  std::int64_t size = 0;
  std::string dataset;
  std::string sampler;
  std::optional<std::int64_t> batches;  // A sampler's.
  bool has_budget = false;
  std::string blocks;                // For `streamed`.
  std::optional<std::string> lanes;  // If its mixes follow the loader: those of each source.
  std::string lengths{};             // Inside a window of `max_tokens`.
};

/// One epoch's schedule, with what its positions record.
class EpochPlan {
 public:
  /// The dataset must outlive it.
  EpochPlan(std::shared_ptr<const ScheduleSpec> spec, const Dataset& dataset, std::int64_t epoch);

  [[nodiscard]] const Schedule& schedule() const { return *schedule_; }
  [[nodiscard]] const std::shared_ptr<const Mixing>& mixing() const { return spec_->mixing; }
  [[nodiscard]] FillContext& fill_context() const { return fill_context_; }
  [[nodiscard]] bool has_same_batches(const EpochPlan& other) const;
  [[nodiscard]] std::shared_ptr<const PositionHeading> heading_at(Cursor cursor) const;
  /// Where the epoch goes on after a position, which may be none; nothing if it is over. Throws
  /// Error for a position that is not this loader's.
  [[nodiscard]] std::optional<Cursor> resume(const Value& position) const;

 private:
  [[nodiscard]] std::string fingerprint_at(std::int64_t epoch, Cursor cursor) const;
  void check_same_order(const Dict& stored) const;
  void check_same_data(const Dict& stored, std::int64_t epoch, Cursor cursor) const;
  void check_same_lengths(const Dict& stored, Cursor cursor) const;

  std::shared_ptr<const ScheduleSpec> spec_;
  const Dataset& dataset_;
  const EndlessOrder* sequence_;
  std::unique_ptr<const Schedule> schedule_;
  std::shared_ptr<const PositionHeading> heading_;
  mutable FillContext fill_context_{spec_->order.seed};
};

/// The spec with which `epoch` follows a position, which may be none. Where the options leave a
/// choice, the position's own holds to the end of its epoch, and for a mix ever after.
std::shared_ptr<const ScheduleSpec> resumed_spec(std::shared_ptr<const ScheduleSpec> spec,
                                                 const Dataset& dataset, const Value& position,
                                                 std::int64_t epoch);

/// Throws Error for what is no position.
std::int64_t epoch_of(const Value& position);

Dict position_of(const PositionHeading& heading, Cursor cursor);

}  // namespace hodcart::detail
