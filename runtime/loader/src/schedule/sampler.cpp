// A Sampler's batches, dealt out to the ranks in turn.

#include <hodcart/detail/describe.hpp>

#include "schedule.hpp"

namespace hodcart::detail {
namespace {

class SamplerSchedule final : public Schedule {
 public:
  SamplerSchedule(const ScheduleSpec& spec, std::int64_t of_epoch, std::int64_t examples)
      : Schedule(of_epoch, examples),
        spec_(spec),
        batches_(spec.sampler.batches),
        world_(spec.shard.world_size) {}

  [[nodiscard]] std::optional<Step> step_at(Cursor cursor) const override {
    if (steps_from(cursor) == 0) return std::nullopt;
    return Step{cursor, {std::min(cursor.next + world_, batches_)}};
  }
  [[nodiscard]] std::int64_t steps_from(Cursor cursor) const override {
    return (batches_ - cursor.next + (spec_.drop_last ? 0 : world_ - 1)) / world_;
  }
  [[nodiscard]] std::optional<Step> step_numbered(std::int64_t number) const override {
    return number < 0 || number >= steps_from({}) ? std::nullopt : step_at({number * world_});
  }

  void check_equal_steps(Cursor cursor) const override {
    const std::int64_t left = batches_ - cursor.next;
    if (left % world_ == 0 || spec_.drop_last || spec_.allow_empty_batches) return;
    fail("the sampler has ", left, " batches left in epoch ", epoch, ", which do not divide among ",
         world_,
         " ranks; set drop_last, or allow_empty_batches to give the spare ranks empty ones");
  }

  [[nodiscard]] StepRows rows_of(const Step& step) const override {
    const std::int64_t batch = step.start.next + spec_.shard.rank;
    if (batch >= batches_) return {};
    const StreamKey key = stream_of(sampler_stream, spec_.order.seed, epoch).child(batch);
    const auto refuse = [&](const auto&... parts) {
      fail_as(kind_of(std::current_exception()), "the sampler failed in epoch ", epoch, ", batch ",
              batch, ": ", parts...);
    };
    StepRows rows{.key = key.child(1)};
    try {
      Random random(key.child(0));
      rows.indices = spec_.sampler.draw(epoch, batch, random);
    } catch (...) {
      refuse(describe(std::current_exception()));
    }
    for (const std::int64_t index : rows.indices) {
      if (index < 0 || index >= size) refuse("it names example ", index, " of a dataset of ", size);
    }
    return rows;
  }

 private:
  const ScheduleSpec& spec_;
  std::int64_t batches_;
  std::int64_t world_;
};

}  // namespace

std::unique_ptr<const Schedule> sampler_schedule(const ScheduleSpec& spec, std::int64_t epoch,
                                                 std::int64_t size) {
  return std::make_unique<SamplerSchedule>(spec, epoch, size);
}

}  // namespace hodcart::detail
