// Steps of `batch_size * world_size` places, of which rank r takes every world_size-th from r.

#include <hodcart/detail/block_cache.hpp>
#include <numeric>

#include "../sequence.hpp"
#include "schedule.hpp"

namespace hodcart::detail {
namespace {

class EvenSchedule final : public Schedule {
 public:
  EvenSchedule(const ScheduleSpec& spec, const Dataset& dataset, std::int64_t of_epoch,
               std::int64_t examples)
      : Schedule(of_epoch, examples),
        spec_(spec),
        sequence_(dataset.mix_order()),
        blocks_(spec.order.order == Order::streamed || spec.order.order == Order::sequential
                    ? checked_blocks(dataset)
                    : nullptr),
        lanes_(choose_lanes(dataset)),
        order_(spec.order, epoch, size, blocks_, lanes_),
        key_(example_key(spec.order.seed, epoch, size)),
        step_size_(spec.step_size()) {
    if (blocks_ && spec.order.order == Order::streamed) {
      reserve_lanes(*blocks_, lanes_ / std::gcd(lanes_, spec.shard.world_size));
    }
  }

  [[nodiscard]] std::optional<Step> step_at(Cursor cursor) const override {
    const std::int64_t left = size - cursor.next;
    if (left < (spec_.drop_last ? step_size_ : 1)) return std::nullopt;
    std::int64_t places = std::min(left, step_size_);
    // Whole rounds of places go to a last step that would be under half full.
    if (const int world = spec_.shard.world_size; world > 1 && !spec_.drop_last && left > places) {
      places -= world * std::max<std::int64_t>(spec_.batch_size / 2 - (left - places) / world, 0);
    }
    return Step{cursor, {cursor.next + places}};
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
    const auto [rank, world] = spec_.shard;
    const std::int64_t rows = (step.end.next - step.start.next - rank + world - 1) / world;
    return {std::vector<std::int64_t>(rows), key_, step.start.next + rank, world};
  }

  void resolve(StepRows& rows, std::int64_t first, std::int64_t count) const override {
    const std::span<std::int64_t> indices = std::span(rows.indices).subspan(first, count);
    std::int64_t place = rows.place_of(first);
    for (std::int64_t& index : indices) index = std::exchange(place, place + rows.stride);
    order_.resolve(indices);
  }

  void visit_blocks(const Step& step, int workers, BlockVisitor visit) const override {
    const PlaceRange places{step.start.next + spec_.shard.rank, step.end.next,
                            spec_.shard.world_size};
    if (places.begin >= places.end) return;
    if (sequence_ != nullptr) {
      const Mixing::Scope mixing(spec_.mixing.get());
      return sequence_->visit_blocks(epoch, places, visit);
    }
    if (order_.streamed()) return order_.streamed()->visit_blocks(places, visit);
    if (spec_.order.order != Order::sequential || !blocks_ || !blocks_->examples.empty()) return;
    const std::vector<Block>& list = blocks_->list;
    auto block = std::ranges::upper_bound(list, places.begin, {}, &Block::end);
    for (std::int64_t visited = 0, past = 0; block != list.end() && past <= workers; ++block) {
      if (block->cache && ++visited >= block->cache->capacity()) return;
      visit(*block);
      if (block->end >= places.end) ++past;
    }
  }

  [[nodiscard]] std::string describe_blocks() const override {
    return order_.streamed() ? order_.streamed()->describe_blocks() : std::string();
  }
  [[nodiscard]] std::int64_t lanes() const override { return lanes_; }

 private:
  [[nodiscard]] std::int64_t choose_lanes(const Dataset& dataset) const {
    if (spec_.order.order != Order::streamed) return shuffled_whole;
    if (spec_.order.lanes) return *spec_.order.lanes;
    return default_lanes(blocks_, dataset.fields(), size, spec_.order.block_size);
  }

  const ScheduleSpec& spec_;
  const EndlessOrder* sequence_;
  std::shared_ptr<const Blocks> blocks_;
  std::int64_t lanes_;
  EpochOrder order_;
  StreamKey key_;
  std::int64_t step_size_;
};

}  // namespace

std::unique_ptr<const Schedule> even_schedule(const ScheduleSpec& spec, const Dataset& dataset,
                                              std::int64_t epoch, std::int64_t size) {
  return std::make_unique<EvenSchedule>(spec, dataset, epoch, size);
}

}  // namespace hodcart::detail
