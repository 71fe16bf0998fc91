#include "order.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <hodcart/detail/describe.hpp>
#include <numeric>

namespace hodcart::detail {
namespace {

enum Stream : std::uint64_t { order_stream, example_stream, window_stream, short_block_stream };

std::uint64_t add_modulo(std::uint64_t a, std::uint64_t b, std::uint64_t modulus) {
  return std::min(a + b, a + b - modulus);  // The second wraps around unless it is the answer.
}

StreamKey epoch_key(std::uint64_t seed, std::int64_t epoch, std::int64_t size) {
  return StreamKey().child(seed).child(epoch).child(size);
}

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

Permutation::Permutation(std::int64_t size, StreamKey key) : size_(size) {
  constexpr std::uint64_t narrowest = 32;
  const auto cells = static_cast<std::uint64_t>(size);
  rows_ = std::max(narrowest, static_cast<std::uint64_t>(std::sqrt(static_cast<double>(size))));
  columns_ = std::max(narrowest, (cells + rows_ - 1) / rows_);
  for (std::size_t round = 0; round < round_keys_.size(); ++round)
    round_keys_[round] = key.at(round);
}

Permutation Permutation::tabulated(std::int64_t size, StreamKey key) {
  Permutation permutation(size, key);
  if (std::cmp_less_equal(2 * static_cast<std::uint64_t>(size),
                          permutation.rows_ * permutation.columns_)) {
    std::vector<std::int64_t> table(size);
    std::iota(table.begin(), table.end(), 0);
    permutation.apply(table);
    permutation.table_ = std::move(table);
  }
  return permutation;
}

template <std::size_t Count>
void Permutation::scramble(std::span<std::int64_t, Count> cells) const {
  std::array<std::uint64_t, Count> row{};
  std::array<std::uint64_t, Count> column{};
  for (std::size_t i = 0; i < Count; ++i) {
    row[i] = cells[i] / columns_;
    column[i] = cells[i] % columns_;
  }
  for (std::size_t round = 0; round < round_keys_.size(); round += 2) {
    for (std::size_t i = 0; i < Count; ++i) {
      row[i] = add_modulo(row[i], high_product(mix(column[i] + round_keys_[round]), rows_), rows_);
    }
    for (std::size_t i = 0; i < Count; ++i) {
      const std::uint64_t shift = high_product(mix(row[i] + round_keys_[round + 1]), columns_);
      column[i] = add_modulo(column[i], shift, columns_);
    }
  }
  for (std::size_t i = 0; i < Count; ++i) cells[i] = row[i] * columns_ + column[i];
}

std::int64_t Permutation::operator()(std::int64_t place) const {
  if (!table_.empty()) return table_[place];
  do {
    scramble(std::span<std::int64_t, 1>(&place, 1));
  } while (place >= size_);
  return place;
}

// One place is a chain of dependent multiplications; several at once fill the processor.
void Permutation::apply(std::span<std::int64_t> places) const {
  constexpr std::size_t together = 8;
  for (; table_.empty() && places.size() >= together; places = places.subspan(together)) {
    scramble(places.first<together>());
    for (std::int64_t& cell : places.first<together>()) {
      if (cell >= size_) cell = (*this)(cell);
    }
  }
  for (std::int64_t& place : places) place = (*this)(place);
}

StreamKey example_key(std::uint64_t seed, std::int64_t epoch, std::int64_t size) {
  return epoch_key(seed, epoch, size).child(example_stream);
}

void OrderSpec::check_size(std::int64_t size) const {
  if (!cumulative_weights.empty() && std::ssize(cumulative_weights) != size) {
    fail("there are ", cumulative_weights.size(), " weights, but the dataset has ", size,
         " examples");
  }
}

OrderSpec::OrderSpec(const LoaderOptions& options, bool is_mix)
    : order(options.order), seed(options.seed), block_size(options.block_size), window(0) {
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
  }
  fail(static_cast<int>(order), " is not an Order");
}

EpochOrder::EpochOrder(const OrderSpec& spec, std::int64_t epoch, std::int64_t size)
    : spec_(spec),
      size_(size),
      order_key_(epoch_key(spec.seed, epoch, size).child(order_stream)),
      permutation_(Permutation::tabulated(spec.order == Order::shuffled ? size
                                          : spec.order == Order::block_shuffled
                                              ? size / spec.block_size
                                              : 0,
                                          order_key_)) {}

void EpochOrder::resolve(std::span<std::int64_t> places) const {
  if (spec_.order == Order::shuffled) {
    permutation_.apply(places);
  } else if (spec_.order == Order::with_replacement) {
    for (std::int64_t& place : places) place = drawn_at(place);
  } else if (spec_.order == Order::block_shuffled) {
    shuffle_blocks(places);
  }
}

std::int64_t EpochOrder::drawn_at(std::int64_t place) const {
  Random random(order_key_.child(place));
  const std::vector<double>& sums = spec_.cumulative_weights;
  if (sums.empty()) return random.integer(0, size_);
  return std::ranges::upper_bound(sums, random.uniform(0, sums.back())) - sums.begin();
}

// The whole blocks are laid out in a random order, with the short last one somewhere among them.
// Each window of that line is then shuffled.
void EpochOrder::shuffle_blocks(std::span<std::int64_t> places) const {
  for (std::span<std::int64_t> left = places; !left.empty();) {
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

  const std::int64_t block = spec_.block_size;
  const std::int64_t whole_blocks = size_ / block;
  const std::int64_t short_size = size_ % block;
  const std::int64_t short_start =
      block * Random(order_key_.child(short_block_stream)).integer(0, whole_blocks + 1);
  for (std::int64_t& spot : places) {
    if (spot >= short_start && spot < short_start + short_size) {
      spot = whole_blocks * block + (spot - short_start);
      continue;
    }
    if (spot >= short_start) spot -= short_size;
    spot = permutation_(spot / block) * block + spot % block;
  }
}

}  // namespace hodcart::detail
