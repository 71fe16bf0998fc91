#include "position.hpp"

#include <fmt/ranges.h>

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/file_system.hpp>
#include <hodcart/detail/fingerprint.hpp>

#include <hodcart/detail/sequence.hpp>

namespace hodcart::detail {
namespace {

Value entry(const Dict& position, const char* key, Value::Kind kind) {
  const std::optional<Value> value = position.get(key);
  if (!value || value->kind() != kind) {
    fail("this is not a loader's position: it needs ", quote(key), " as ", describe(kind));
  }
  return *value;
}

std::int64_t number_in(const Dict& position, const char* key) {
  return entry(position, key, Value::Kind::integer).as<std::int64_t>();
}

std::string text_in(const Dict& position, const char* key) {
  return entry(position, key, Value::Kind::string).as<std::string>();
}

void expect_text(const Dict& position, const char* key, const std::string& ours,
                 std::string_view way_out = "") {
  if (const std::string theirs = text_in(position, key); theirs != ours) {
    fail_as(way_out.empty() ? ErrorKind::argument : ErrorKind::changed,
            "the position is from a loader whose ", key, " is \"", printable(theirs),
            "\", but this one's is \"", printable(ours), '"', way_out);
  }
}

/// The oldest version that has all of a position's keys.
std::int64_t version_for(const Dict& position) {
  if (position.contains("lanes") || position.contains("row")) return 3;
  return position.contains("batch") || position.contains("batches") ? 2 : 1;
}

Dict checked_position(const Value& position) {
  if (position.kind() != Value::Kind::dict) {
    fail("a loader's position is a Dict or none, not ", describe(position.kind()));
  }
  auto stored = position.as<Dict>();
  const std::int64_t version = number_in(stored, "version");
  if (version != version_for(stored)) {
    fail_as(version > version_for(stored) ? ErrorKind::unsupported : ErrorKind::damaged,
            "the position has version ", version, ", but the keys of version ", version_for(stored),
            "; it is damaged",
            version > version_for(stored)
                ? ", or this release of hodcart is too old: use a newer one"
                : "");
  }
  return stored;
}

std::int64_t lanes_in(std::string_view text) {
  const std::optional<std::int64_t> lanes = parsed_as<std::int64_t>(text);
  if (!lanes || *lanes < 0 || *lanes > most_lanes) {
    fail_damaged("the position is damaged: it has ", quote(text), " lanes");
  }
  return *lanes;
}

/// Nothing, unless that is the name of `Order::streamed`.
std::optional<std::int64_t> streamed_lanes(std::string_view order) {
  constexpr std::string_view before = "streamed in ";
  if (order.starts_with("streamed whole")) return shuffled_whole;
  if (!order.starts_with(before)) return std::nullopt;
  order.remove_prefix(before.size());
  return lanes_in(order.substr(0, order.find(' ')));
}

/// Nothing, unless the options leave a choice that can explain the stored order.
std::optional<ScheduleSpec> with_stored_order(const ScheduleSpec& spec, const std::string& order) {
  if (spec.order.order == Order::streamed && !spec.order.lanes) {
    ScheduleSpec chosen = spec;
    chosen.order.lanes = streamed_lanes(order);
    if (chosen.order.lanes && chosen.name(*chosen.order.lanes) == order) return chosen;
  } else if (!spec.limits_rows) {
    ScheduleSpec chosen = spec;
    chosen.batch_size = 1;  // Release 0.2 took the default for a limit.
    if (chosen.name(shuffled_whole) == order) return chosen;
  }
  return std::nullopt;
}

MixChoices stored_mix_choices(const Dict& stored, const ScheduleSpec& spec,
                              const Dataset& dataset) {
  if (!stored.contains("lanes")) return MixChoices::unrecorded();
  MixChoices choices{spec.order.seed, spec.order.lanes, {}, dataset.mix_order()};
  std::istringstream words(text_in(stored, "lanes"));
  for (std::string word; words >> word;) choices.resumed_lanes.push_back(lanes_in(word));
  return choices;
}

}  // namespace

std::int64_t epoch_of(const Value& position) {
  return number_in(checked_position(position), "epoch");
}

std::shared_ptr<const ScheduleSpec> resumed_spec(std::shared_ptr<const ScheduleSpec> spec,
                                                 const Dataset& dataset, const Value& position,
                                                 std::int64_t epoch) {
  if (position.is_none()) return spec;
  const Dict stored = checked_position(position);
  std::optional<ScheduleSpec> resumed;
  if (number_in(stored, "epoch") == epoch) {
    resumed = with_stored_order(*spec, text_in(stored, "order"));
  }
  if (dataset.changes_with_epoch()) {
    MixChoices choices = stored_mix_choices(stored, *spec, dataset);
    if (choices != spec->mixing->choices) {
      if (!resumed) resumed = *spec;
      resumed->mixing = std::make_shared<const Mixing>(std::move(choices));
    }
  }
  return resumed ? std::make_shared<const ScheduleSpec>(std::move(*resumed)) : spec;
}

EpochPlan::EpochPlan(std::shared_ptr<const ScheduleSpec> spec, const Dataset& dataset,
                     std::int64_t epoch)
    : spec_(std::move(spec)),
      dataset_(dataset),
      sequence_(dataset.mix_order()),
      schedule_(make_schedule(*spec_, dataset, epoch)) {
  recheck_files();
  std::optional<std::string> lanes;
  if (mixing()->choices.is_recorded) {
    const Mixing::Scope scope(mixing().get());
    lanes = sequence_ == nullptr ? "" : fmt::to_string(fmt::join(sequence_->lanes(), " "));
  }
  heading_ = std::make_shared<const PositionHeading>(PositionHeading{
      epoch, spec_->order.seed, spec_->name(schedule_->lanes()), schedule_->size,
      fingerprint_at(epoch, {}), spec_->sampler.fingerprint,
      spec_->has_sampler() ? std::optional(spec_->sampler.batches) : std::nullopt,
      spec_->max_tokens.has_value(), schedule_->describe_blocks(), std::move(lanes)});
}

bool EpochPlan::has_same_batches(const EpochPlan& other) const {
  return *heading_ == *other.heading_;
}

std::string EpochPlan::fingerprint_at(std::int64_t epoch, Cursor cursor) const {
  const Mixing::Scope scope(mixing().get());
  if (sequence_ == nullptr) return dataset_.fingerprint();
  return sequence_->fingerprint_before(epoch, schedule_->ordinals_read(cursor));
}

std::shared_ptr<const PositionHeading> EpochPlan::heading_at(Cursor cursor) const {
  const bool has_other_sources =
      sequence_ != nullptr &&
      sequence_->changes_before(schedule_->epoch, schedule_->ordinals_read(cursor));
  std::string lengths = schedule_->describe_batches(cursor);
  if (!has_other_sources && lengths.empty()) return heading_;
  PositionHeading heading = *heading_;
  if (has_other_sources) heading.dataset = fingerprint_at(heading.epoch, cursor);
  heading.lengths = std::move(lengths);
  return std::make_shared<const PositionHeading>(std::move(heading));
}

// The seed is text, since a .t7 file would round a large number.
Dict position_of(const PositionHeading& heading, Cursor cursor) {
  Dict position{{"version", 0},           {"epoch", heading.epoch},
                {"next", cursor.next},    {"seed", std::to_string(heading.seed)},
                {"order", heading.order}, {"size", heading.size}};
  if (heading.has_budget) position.set("batch", cursor.batch);
  if (cursor.row > 0) position.set("row", cursor.row);
  if (heading.batches) position.set("batches", *heading.batches);
  if (!heading.sampler.empty()) position.set("sampler", heading.sampler);
  if (!heading.blocks.empty()) position.set("blocks", heading.blocks);
  if (!heading.lengths.empty()) position.set("lengths", heading.lengths);
  if (heading.lanes) position.set("lanes", *heading.lanes);
  if (!heading.dataset.empty()) position.set("dataset", heading.dataset);
  position.set("version", version_for(position));
  return position;
}

// A position from another epoch may have made other choices than this plan.
void EpochPlan::check_same_order(const Dict& stored) const {
  expect_text(stored, "seed", std::to_string(heading_->seed));
  if (with_stored_order(*spec_, text_in(stored, "order"))) return;
  expect_text(stored, "order", heading_->order);
}

void EpochPlan::check_same_data(const Dict& stored, std::int64_t epoch, Cursor cursor) const {
  const std::string way_out = concat(". Restore the data, or go on with epoch ", epoch + 1,
                                     sequence_ == nullptr ? "" : " and no position");
  const auto expect_number = [&](const char* key, const char* what, std::int64_t ours) {
    if (number_in(stored, key) == ours) return;
    fail_changed("the position is from a loader whose ", what, " is ", number_in(stored, key),
                 ", but this one's is ", ours, way_out);
  };
  const auto expect_fingerprint = [&](const char* key, const std::string& ours) {
    if (!stored.contains(key) || ours.empty()) return;
    expect_text(
        stored, key, ours,
        concat(way_out, "; to go on from here all the same, erase the position's ", quote(key)));
  };
  if (sequence_ == nullptr || epoch == schedule_->epoch) {
    expect_number("size", "dataset size", heading_->size);
  }
  if (heading_->batches)
    expect_number("batches", "sampler's number of batches", *heading_->batches);
  if (!heading_->blocks.empty() && text_in(stored, "blocks") != heading_->blocks) {
    fail_changed("the position is from a loader that streamed ",
                 printable(text_in(stored, "blocks")), ", but this one streams ", heading_->blocks,
                 way_out);
  }
  expect_fingerprint("sampler", heading_->sampler);
  const std::string ours = sequence_ == nullptr ? heading_->dataset : fingerprint_at(epoch, cursor);
  if (stored.contains("dataset") && text_in(stored, "dataset") != ours) {
    const FingerprintsByName as_in_older_positions;
    if (text_in(stored, "dataset") == fingerprint_at(epoch, cursor)) return;
  }
  expect_fingerprint("dataset", ours);
}

void EpochPlan::check_same_lengths(const Dict& stored, Cursor cursor) const {
  if (!stored.contains("lengths")) return;
  const std::string ours = schedule_->describe_batches(cursor);
  if (ours.empty() || text_in(stored, "lengths") == ours) return;
  fail_changed(
      "the examples' lengths have changed since the position was taken, so max_tokens would "
      "repeat some examples and lose others. Restore the lengths, or go on with epoch ",
      schedule_->epoch + 1, "; to go on from here all the same, erase the position's \"lengths\"");
}

std::optional<Cursor> EpochPlan::resume(const Value& position) const {
  if (position.is_none()) return Cursor();
  const Dict stored = checked_position(position);
  check_same_order(stored);

  const std::int64_t epoch = number_in(stored, "epoch");
  const Cursor cursor{number_in(stored, "next"),
                      heading_->has_budget ? number_in(stored, "batch") : 0,
                      stored.contains("row") ? number_in(stored, "row") : 0};
  const std::int64_t end = number_in(stored, heading_->batches ? "batches" : "size");
  if (epoch < 0 || cursor.next < 0 || cursor.next > end || cursor.batch < 0 || cursor.row < 0) {
    fail_damaged("the position is damaged: epoch ", epoch, " cannot go on from ", cursor.next);
  }
  if (epoch > schedule_->epoch) return std::nullopt;

  const std::int64_t least_step = !spec_->drop_last || heading_->has_budget ? 1
                                  : heading_->batches ? spec_->shard.world_size
                                                      : spec_->step_size();
  const bool goes_on = epoch == schedule_->epoch && end - cursor.next >= least_step;
  if (goes_on || sequence_ != nullptr) check_same_data(stored, epoch, cursor);
  if (goes_on) {
    check_same_lengths(stored, cursor);
    return cursor;
  }
  return epoch < schedule_->epoch ? std::optional(Cursor()) : std::nullopt;
}

}  // namespace hodcart::detail
