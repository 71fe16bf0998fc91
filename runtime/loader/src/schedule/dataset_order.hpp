#pragma once

#include "schedule.hpp"

namespace hodcart::detail {

/// One epoch's order over a dataset, and the blocks that it goes through. Any thread may use it.
class DatasetOrder {
 public:
  /// The spec and the dataset must outlive it.
  DatasetOrder(const ScheduleSpec& spec, const Dataset& dataset, std::int64_t epoch,
               std::int64_t size);

  void resolve(std::span<std::int64_t> ordinals) const { order_.resolve(ordinals); }
  void visit_blocks(OrdinalRange ordinals, const BlockVisitor& visitor) const;
  /// `ranks` deal the ordinals out among them.
  [[nodiscard]] BlockReading reading(std::int64_t ranks) const;
  [[nodiscard]] std::string describe_blocks() const {
    return order_.streamed() ? order_.streamed()->describe_blocks() : std::string();
  }
  [[nodiscard]] std::int64_t lanes() const { return lanes_; }

 private:
  [[nodiscard]] bool reads_blocks_in_turn() const {
    return spec_.order.order == Order::sequential && blocks_ && blocks_->examples.empty();
  }

  const ScheduleSpec& spec_;
  std::int64_t epoch_;
  const EndlessOrder* sequence_;
  std::shared_ptr<const Blocks> blocks_;  // Null where the order takes no notice of them.
  std::int64_t lanes_;
  EpochOrder order_;
};

}  // namespace hodcart::detail
