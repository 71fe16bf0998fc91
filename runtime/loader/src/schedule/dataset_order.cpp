#include "dataset_order.hpp"

#include <hodcart/detail/sequence.hpp>
#include <numeric>

namespace hodcart::detail {
namespace {

std::int64_t lanes_of(const OrderSpec& spec, const Dataset& dataset,
                      const std::shared_ptr<const Blocks>& blocks, std::int64_t size) {
  if (spec.order != Order::streamed) return shuffled_whole;
  if (spec.lanes) return *spec.lanes;
  return default_lanes(blocks, dataset.fields(), size, spec.block_size);
}

}  // namespace

DatasetOrder::DatasetOrder(const ScheduleSpec& spec, const Dataset& dataset, std::int64_t epoch,
                           std::int64_t size)
    : spec_(spec),
      epoch_(epoch),
      sequence_(dataset.mix_order()),
      blocks_(spec.order.order == Order::streamed || spec.order.order == Order::sequential
                  ? checked_blocks(dataset)
                  : nullptr),
      lanes_(lanes_of(spec.order, dataset, blocks_, size)),
      order_(spec.order, epoch, size, blocks_, lanes_) {}

void DatasetOrder::visit_blocks(OrdinalRange ordinals, const BlockVisitor& visitor) const {
  if (ordinals.begin >= ordinals.end) return;
  if (sequence_ != nullptr) {
    const Mixing::Scope mixing(spec_.mixing.get());
    return sequence_->visit_blocks(epoch_, ordinals, visitor);
  }
  if (order_.streamed()) return order_.streamed()->visit_blocks(ordinals, visitor);
  if (!reads_blocks_in_turn()) return;

  const std::vector<Block>& list = blocks_->list;
  const auto holding = [&](std::int64_t ordinal) {
    return std::ranges::upper_bound(list, ordinal, {}, &Block::end);
  };
  if (visitor.question == BlockVisitor::Question::left) {
    // Other ranks may have had the ordinals at which a block ended, just before these.
    std::for_each(holding(ordinals.begin - ordinals.stride), holding(ordinals.end), visitor.visit);
    return;
  }
  const auto last = holding(ordinals.end - 1);
  std::for_each(holding(ordinals.begin), last + std::min(visitor.depth + 1, list.end() - last),
                visitor.visit);
}

BlockReading DatasetOrder::reading(std::int64_t ranks) const {
  if (sequence_ != nullptr) {
    const Mixing::Scope mixing(spec_.mixing.get());
    const std::vector<std::int64_t>& lanes = sequence_->lanes();
    return {sequence_->source_blocks(), std::reduce(lanes.begin(), lanes.end())};
  }
  if (order_.streamed()) return {{blocks_}, lanes_ / std::gcd(lanes_, ranks)};
  return reads_blocks_in_turn() ? BlockReading{{blocks_}, 1} : BlockReading();
}

}  // namespace hodcart::detail
