#pragma once

// Stored positions depend on every bit of these, so they can never change.

#include <array>
#include <hodcart/random.hpp>
#include <span>
#include <vector>

#include <hodcart/detail/wide_product.hpp>

namespace hodcart::detail {

/// A random permutation of 0 to size - 1 that is computed, not stored.
///
/// It is a Feistel network over a grid of at least `size` cells, applied again until it lands on a
/// cell below `size`. The grid is never under 32 by 32: small networks are measurably uneven, while
/// the order that a large one induces on a few of its cells is not.
class Permutation {
 public:
  Permutation(std::int64_t size, StreamKey key);
  /// The same, for many uses. If it is small, so that an ordinal takes many rounds, it stores them
  /// all.
  static Permutation tabulated(std::int64_t size, StreamKey key);

  std::int64_t operator()(std::int64_t ordinal) const;
  /// The same for many ordinals, faster.
  void apply(std::span<std::int64_t> ordinals) const;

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

/// Takes ordinals below `size` through a random permutation, in the way that is fastest for one
/// use.
void permute(std::span<std::int64_t> ordinals, std::int64_t size, StreamKey key);

/// 0 to size - 1, with its whole runs in a random order and the short last one somewhere among
/// them.
class ShuffledRuns {
 public:
  ShuffledRuns(std::int64_t size, std::int64_t run, StreamKey key, StreamKey short_key);
  std::int64_t operator()(std::int64_t ordinal) const;

 private:
  std::int64_t size_;
  std::int64_t run_;
  std::int64_t short_start_;
  Permutation whole_;
};

}  // namespace hodcart::detail
