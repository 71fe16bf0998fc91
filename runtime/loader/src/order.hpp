#pragma once

// Which example stands at each place of an epoch. Stored positions depend on every bit of this, so
// it can never change; tests/loader/order_test.cpp pins it.

#include <array>
#include <hodcart/loader_options.hpp>
#include <hodcart/random.hpp>
#include <span>

#include "wide_product.hpp"

namespace hodcart::detail {

/// A random permutation of 0 to size - 1 that is computed, not stored.
///
/// It is a Feistel network over a grid of at least `size` cells, applied again until it lands on a
/// cell below `size`. The grid is never under 32 by 32: small networks are measurably uneven, while
/// the order that a large one induces on a few of its cells is not.
class Permutation {
 public:
  Permutation(std::int64_t size, StreamKey key);
  /// The same, for many uses. If it is small, so that a place takes many rounds, it stores them
  /// all.
  static Permutation tabulated(std::int64_t size, StreamKey key);

  std::int64_t operator()(std::int64_t place) const;
  /// The same for many places, faster.
  void apply(std::span<std::int64_t> places) const;

 private:
  template <std::size_t Count>
  void scramble(std::span<std::int64_t, Count> cells) const;

  std::int64_t size_;
  std::uint64_t rows_;
  std::uint64_t columns_;
  std::array<std::uint64_t, 8> round_keys_{};
  std::vector<std::int64_t> table_;
};

/// Fisher and Yates's shuffle.
template <class T>
void shuffle_in_place(std::span<T> elements, StreamKey key) {
  for (std::size_t left = elements.size(); left > 1; --left) {
    std::swap(elements[left - 1], elements[high_product(key.at(left), left)]);
  }
}

/// Its children, by place, are the examples' random streams.
StreamKey example_key(std::uint64_t seed, std::int64_t epoch, std::int64_t size);

/// What the order depends on, apart from the epoch and the dataset's size.
struct OrderSpec {
  /// Throws Error for bad weights or block sizes.
  OrderSpec(const LoaderOptions& options, bool is_mix);
  /// Throws Error unless there is a weight for each example, or none.
  void check_size(std::int64_t size) const;

  /// The order in words, for positions: equal exactly when two specs of one seed agree.
  std::string name;
  Order order;
  std::uint64_t seed;
  std::int64_t block_size;
  std::int64_t window;  // The places that `block_shuffled` shuffles together.
  std::vector<double> cumulative_weights;
};

class EpochOrder {
 public:
  EpochOrder(const OrderSpec& spec, std::int64_t epoch, std::int64_t size);

  /// Replaces each place with the index of its example.
  void resolve(std::span<std::int64_t> places) const;

 private:
  [[nodiscard]] std::int64_t drawn_at(std::int64_t place) const;
  void shuffle_blocks(std::span<std::int64_t> places) const;

  const OrderSpec& spec_;
  std::int64_t size_;
  StreamKey order_key_;
  Permutation permutation_;  // Of the examples, or of the whole blocks.
};

}  // namespace hodcart::detail
