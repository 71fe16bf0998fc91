#include "position.hpp"

#include <hodcart/detail/describe.hpp>

#include "sequence.hpp"

namespace hodcart::detail {
namespace {

constexpr std::int64_t newest_version = 2;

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
    fail("the position is from a loader whose ", key, " is \"", printable(theirs),
         "\", but this one's is \"", printable(ours), '"', way_out);
  }
}

}  // namespace

EpochPlan::EpochPlan(const ScheduleSpec& spec, const Dataset& dataset, std::int64_t epoch)
    : spec_(spec), sequence_(dataset.mix_order()), schedule_(make_schedule(spec, dataset, epoch)) {
  heading_ = std::make_shared<const PositionHeading>(PositionHeading{
      epoch, spec.order.seed, spec.name, schedule_->size,
      sequence_ == nullptr ? dataset.fingerprint() : sequence_->fingerprint_before(epoch, 0),
      spec.sampler.fingerprint,
      spec.has_sampler() ? std::optional(spec.sampler.batches) : std::nullopt,
      spec.max_tokens.has_value(), schedule_->describe_blocks()});
}

std::shared_ptr<const PositionHeading> EpochPlan::heading_at(Cursor cursor) const {
  if (sequence_ == nullptr ||
      !sequence_->changes_before(schedule_->epoch, schedule_->places_read(cursor))) {
    return heading_;
  }
  PositionHeading heading = *heading_;
  heading.dataset = sequence_->fingerprint_before(heading.epoch, schedule_->places_read(cursor));
  return std::make_shared<const PositionHeading>(std::move(heading));
}

// The seed is text, since a .t7 file would round a large number.
Dict position_of(const PositionHeading& heading, Cursor cursor) {
  Dict position{{"version", heading.batches || heading.has_budget ? 2 : 1},
                {"epoch", heading.epoch},
                {"next", cursor.next},
                {"seed", std::to_string(heading.seed)},
                {"order", heading.order},
                {"size", heading.size}};
  if (heading.has_budget) position.set("batch", cursor.batch);
  if (heading.batches) position.set("batches", *heading.batches);
  if (!heading.sampler.empty()) position.set("sampler", heading.sampler);
  if (!heading.blocks.empty()) position.set("blocks", heading.blocks);
  if (!heading.dataset.empty()) position.set("dataset", heading.dataset);
  return position;
}

void EpochPlan::check_same_data(const Dict& stored, std::int64_t epoch, Cursor cursor) const {
  const std::string way_out = concat(". Restore the data, or go on with epoch ", epoch + 1,
                                     sequence_ == nullptr ? "" : " and no position");
  const auto expect_number = [&](const char* key, const char* what, std::int64_t ours) {
    if (number_in(stored, key) == ours) return;
    fail("the position is from a loader whose ", what, " is ", number_in(stored, key),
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
    fail("the position is from a loader that streamed ", printable(text_in(stored, "blocks")),
         ", but this one streams ", heading_->blocks, way_out);
  }
  expect_fingerprint("sampler", heading_->sampler);
  expect_fingerprint("dataset", sequence_ == nullptr ? heading_->dataset
                                                     : sequence_->fingerprint_before(
                                                           epoch, schedule_->places_read(cursor)));
}

std::optional<Cursor> EpochPlan::resume(const Value& position) const {
  if (position.is_none()) return Cursor();
  if (position.kind() != Value::Kind::dict) {
    fail("a loader's position is a Dict or none, not ", describe(position.kind()));
  }
  const auto stored = position.as<Dict>();
  const std::int64_t version = number_in(stored, "version");
  if (version < 1 || version > newest_version) {
    fail("the position has version ", version, ", but this release of hodcart reads only 1 and 2",
         version > newest_version ? "; use a newer one" : "");
  }
  expect_text(stored, "seed", std::to_string(heading_->seed));
  expect_text(stored, "order", heading_->order);
  if (version != (heading_->batches || heading_->has_budget ? 2 : 1)) {
    fail("the position is damaged: its order does not go with version ", version);
  }

  const std::int64_t epoch = number_in(stored, "epoch");
  const Cursor cursor{number_in(stored, "next"),
                      heading_->has_budget ? number_in(stored, "batch") : 0};
  const std::int64_t end = number_in(stored, heading_->batches ? "batches" : "size");
  if (epoch < 0 || cursor.next < 0 || cursor.next > end || cursor.batch < 0) {
    fail("the position is damaged: epoch ", epoch, " has no place ", cursor.next);
  }
  if (epoch > schedule_->epoch) return std::nullopt;

  const std::int64_t least_step = !spec_.drop_last || heading_->has_budget ? 1
                                  : heading_->batches                      ? spec_.shard.world_size
                                                                           : spec_.step_size();
  const bool goes_on = epoch == schedule_->epoch && end - cursor.next >= least_step;
  if (goes_on || sequence_ != nullptr) check_same_data(stored, epoch, cursor);
  if (goes_on) return cursor;
  return epoch < schedule_->epoch ? std::optional(Cursor()) : std::nullopt;
}

}  // namespace hodcart::detail
