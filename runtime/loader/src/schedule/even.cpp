// Steps of `batch_size * world_size` ordinals, of which rank r takes every world_size-th from r.

#include "dataset_order.hpp"

namespace hodcart::detail {
namespace {

class EvenSchedule final : public Schedule {
 public:
  EvenSchedule(const ScheduleSpec& spec, const Dataset& dataset, std::int64_t of_epoch,
               std::int64_t examples)
      : Schedule(of_epoch, examples),
        spec_(spec),
        order_(spec, dataset, epoch, size),
        key_(example_key(spec.order.seed, epoch, size)),
        step_size_(spec.step_size()) {}

  [[nodiscard]] std::optional<Step> step_at(Cursor cursor) const override {
    const std::int64_t left = size - cursor.next;
    if (left < (spec_.drop_last ? step_size_ : 1)) return std::nullopt;
    std::int64_t ordinals = std::min(left, step_size_);
    // Whole rounds of ordinals go to a last step that would be under half full.
    if (const int world = spec_.shard.world_size;
        world > 1 && !spec_.drop_last && left > ordinals) {
      ordinals -=
          world * std::max<std::int64_t>(spec_.batch_size / 2 - (left - ordinals) / world, 0);
    }
    return Step{cursor, {cursor.next + ordinals}};
  }

  [[nodiscard]] std::int64_t steps_from(Cursor cursor) const override {
    const std::int64_t left = size - cursor.next;
    return left / step_size_ + (!spec_.drop_last && left % step_size_ != 0 ? 1 : 0);
  }

  [[nodiscard]] std::optional<Step> step_numbered(std::int64_t number) const override {
    if (number < 0 || number >= steps_from({})) return std::nullopt;
    const std::optional<Step> before =
        number > 0 ? step_at({(number - 1) * step_size_}) : std::nullopt;
    return step_at(before ? before->end : Cursor());
  }

  [[nodiscard]] StepRows rows_of(const Step& step) const override {
    const int rank = spec_.shard.rank;
    const int world = spec_.shard.world_size;
    const std::int64_t rows = (step.end.next - step.start.next - rank + world - 1) / world;
    return {std::vector<std::int64_t>(rows), key_, step.start.next + rank, world};
  }

  void resolve(StepRows& rows, std::int64_t first, std::int64_t count) const override {
    const std::span<std::int64_t> indices = std::span(rows.indices).subspan(first, count);
    std::int64_t ordinal = rows.ordinal_of(first);
    for (std::int64_t& index : indices) index = std::exchange(ordinal, ordinal + rows.stride);
    order_.resolve(indices);
  }

  void visit_blocks(const Step& step, const BlockVisitor& visitor) const override {
    order_.visit_blocks({step.start.next + spec_.shard.rank, step.end.next, spec_.shard.world_size},
                        visitor);
  }
  [[nodiscard]] BlockReading reading() const override {
    return order_.reading(spec_.shard.world_size);
  }
  [[nodiscard]] std::string describe_blocks() const override { return order_.describe_blocks(); }
  [[nodiscard]] std::int64_t lanes() const override { return order_.lanes(); }

 private:
  const ScheduleSpec& spec_;
  DatasetOrder order_;
  StreamKey key_;
  std::int64_t step_size_;
};

}  // namespace

std::unique_ptr<const Schedule> even_schedule(const ScheduleSpec& spec, const Dataset& dataset,
                                              std::int64_t epoch, std::int64_t size) {
  return std::make_unique<EvenSchedule>(spec, dataset, epoch, size);
}

}  // namespace hodcart::detail
