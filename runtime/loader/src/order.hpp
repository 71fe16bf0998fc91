#pragma once

// Which example has each ordinal: its number in the order of an epoch. Stored positions depend on
// every bit of this, so it can never change; tests/loader/order_test.cpp pins it.

#include <hodcart/loader_options.hpp>

#include <hodcart/detail/lanes.hpp>
#include <hodcart/detail/streamed_order.hpp>

namespace hodcart::detail {

/// What the order depends on, apart from the epoch and the dataset's size.
struct OrderSpec {
  /// Throws Error for bad weights or block sizes.
  OrderSpec(const LoaderOptions& options, bool is_mix);
  /// Throws Error unless there is a weight for each example, or none.
  void check_size(std::int64_t size) const;

  /// The order in words, for positions, but without the lanes.
  std::string name;
  Order order;
  std::uint64_t seed;
  std::int64_t block_size;
  std::int64_t window;  // The ordinals that `block_shuffled` shuffles together.
  std::optional<std::int64_t> lanes;
  std::vector<double> cumulative_weights;
};

class EpochOrder {
 public:
  /// The last two are for `Order::streamed`.
  EpochOrder(const OrderSpec& spec, std::int64_t epoch, std::int64_t size,
             std::shared_ptr<const Blocks> blocks = nullptr, std::int64_t lanes = shuffled_whole);

  /// Replaces each ordinal with the index of its example.
  void resolve(std::span<std::int64_t> ordinals) const;
  [[nodiscard]] const std::optional<StreamedOrder>& streamed() const { return streamed_; }

 private:
  [[nodiscard]] std::int64_t drawn_at(std::int64_t ordinal) const;
  void shuffle_blocks(std::span<std::int64_t> ordinals) const;

  const OrderSpec& spec_;
  std::int64_t size_;
  bool is_shuffled_whole_;
  StreamKey order_key_;
  Permutation permutation_;
  ShuffledRuns runs_;
  std::optional<StreamedOrder> streamed_;
};

}  // namespace hodcart::detail
