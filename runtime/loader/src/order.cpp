#include "order.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <hodcart/detail/describe.hpp>

namespace hodcart::detail {
namespace {

// Stream 1 is the examples', of `example_key`.
enum Stream : std::uint64_t { order_stream = 0, window_stream = 2, short_block_stream = 3 };

std::vector<double> cumulative(const std::vector<double>& weights) {
  std::vector<double> sums;
  sums.reserve(weights.size());
  double sum = 0;
  for (const double weight : weights) {
    if (!(weight >= 0) || !std::isfinite(weight)) {
      fail("weight ", sums.size(), " is ", weight,
           ", but a weight must be finite and not negative");
    }
    sums.push_back(sum += weight);
  }
  if (!std::isnormal(sum)) fail("the weights must have a finite sum above 0, but it is ", sum);
  return sums;
}

std::uint64_t fingerprint(const std::vector<double>& numbers) {
  std::uint64_t digest = 0;
  for (const double number : numbers) {
    digest = mix(digest + StreamKey::golden + std::bit_cast<std::uint64_t>(number));
  }
  return digest;
}

}  // namespace

void OrderSpec::check_size(std::int64_t size) const {
  if (!cumulative_weights.empty() && std::ssize(cumulative_weights) != size) {
    fail("there are ", cumulative_weights.size(), " weights, but the dataset has ", size,
         " examples");
  }
}

OrderSpec::OrderSpec(const LoaderOptions& options, bool is_mix)
    : order(options.order),
      seed(options.seed),
      block_size(options.block_size),
      window(0),
      lanes(options.lanes) {
  if (lanes && (*lanes < 1 || *lanes > most_lanes)) {
    fail("lanes is 1 to ", most_lanes, ", not ", *lanes);
  }
  if (!options.weights.empty() && order != Order::with_replacement) {
    fail("weights apply only to Order::with_replacement");
  }
  if (block_size < 1 || options.blocks_mixed < 1 ||
      __builtin_mul_overflow(block_size, options.blocks_mixed, &window)) {
    fail("block_size and blocks_mixed must be at least 1, with a product below 2^63, but they are ",
         block_size, " and ", options.blocks_mixed);
  }
  if (is_mix) {
    if (order != Order::sequential && order != Order::shuffled) {
      fail("a mix is shuffled already, so its order must be sequential or shuffled");
    }
    order = Order::sequential;
  }
  switch (order) {
    case Order::sequential:
      name = "sequential";
      return;
    case Order::shuffled:
      name = "shuffled";
      return;
    case Order::with_replacement:
      name = "with_replacement";
      if (options.weights.empty()) return;
      cumulative_weights = cumulative(options.weights);
      name += concat(", weights ", std::hex, fingerprint(cumulative_weights));
      return;
    case Order::block_shuffled:
      name = concat("block_shuffled, ", options.blocks_mixed, " blocks of ", block_size);
      return;
    case Order::streamed:
      name = "streamed";
      return;
  }
  fail(static_cast<int>(order), " is not an Order");
}

EpochOrder::EpochOrder(const OrderSpec& spec, std::int64_t epoch, std::int64_t size,
                       std::shared_ptr<const Blocks> blocks, std::int64_t lanes)
    : spec_(spec),
      size_(size),
      is_shuffled_whole_(spec.order == Order::shuffled ||
                         (spec.order == Order::streamed && lanes == shuffled_whole)),
      order_key_(epoch_key(spec.seed, epoch, size).child(order_stream)),
      permutation_(Permutation::tabulated(is_shuffled_whole_ ? size : 0, order_key_)),
      runs_(spec.order == Order::block_shuffled ? size : 0, spec.block_size, order_key_,
            order_key_.child(short_block_stream)) {
  if (spec.order != Order::streamed || is_shuffled_whole_) return;
  streamed_.emplace(size, std::move(blocks), spec.block_size, lanes, order_key_);
}

void EpochOrder::resolve(std::span<std::int64_t> ordinals) const {
  if (is_shuffled_whole_) {
    permutation_.apply(ordinals);
  } else if (spec_.order == Order::with_replacement) {
    for (std::int64_t& ordinal : ordinals) ordinal = drawn_at(ordinal);
  } else if (spec_.order == Order::block_shuffled) {
    shuffle_blocks(ordinals);
  } else if (streamed_) {
    streamed_->resolve(ordinals);
  }
}

std::int64_t EpochOrder::drawn_at(std::int64_t ordinal) const {
  Random random(order_key_.child(ordinal));
  const std::vector<double>& sums = spec_.cumulative_weights;
  if (sums.empty()) return random.integer(0, size_);
  return std::ranges::upper_bound(sums, random.uniform(0, sums.back())) - sums.begin();
}

// Each window of the line of runs is shuffled.
void EpochOrder::shuffle_blocks(std::span<std::int64_t> ordinals) const {
  for (std::span<std::int64_t> left = ordinals; !left.empty();) {
    const std::int64_t start = left.front() - left.front() % spec_.window;
    const std::int64_t width = std::min(spec_.window, size_ - start);
    std::size_t count = 0;
    for (; count < left.size() && left[count] >= start && left[count] - start < width; ++count) {
      left[count] -= start;
    }
    Permutation(width, order_key_.child(window_stream).child(start)).apply(left.first(count));
    for (std::int64_t& spot : left.first(count)) spot += start;
    left = left.subspan(count);
  }
  for (std::int64_t& spot : ordinals) spot = runs_(spot);
}

}  // namespace hodcart::detail
