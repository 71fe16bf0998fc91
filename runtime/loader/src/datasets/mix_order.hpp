#pragma once

// Which source, and which of its examples, stands at each place of a mix. Stored positions depend
// on every bit of this, so it can never change; tests/loader/mix_test.cpp pins it.

#include <array>
#include <hodcart/datasets.hpp>

#include "sources.hpp"

namespace hodcart::detail {

class MixOrder {
 public:
  /// Throws Error for bad weights or changes.
  MixOrder(std::vector<std::int64_t> sizes, const std::vector<double>& weights,
           const MixOptions& options);

  /// The source and its pass. The index is a place in that pass, until `shuffle` has seen it.
  [[nodiscard]] Draw at(std::int64_t place) const;
  void shuffle(const Draw& pass, std::span<std::int64_t> places) const;

  /// The seed, and the weights that the first `places` have come under.
  [[nodiscard]] std::string describe(std::int64_t places) const;
  [[nodiscard]] bool changes_within(std::int64_t begin, std::int64_t end) const {
    const auto first =
        std::ranges::lower_bound(phases_.begin() + 1, phases_.end(), begin, {}, &Phase::from);
    return first != phases_.end() && first->from < end;
  }

 private:
  static constexpr std::int64_t block_size = 64;

  /// The places under one set of weights. The sources are the leaves of a tree, each of whose
  /// nodes gives its left half a fixed share of its count, rounded. So counts only ever rise.
  struct Phase {
    std::int64_t from;
    std::vector<double> weights;
    std::vector<std::uint64_t> left_shares;  // In 2^-62, by the first source of the right half.
    std::vector<std::int64_t> drawn_before;  // By source.
  };
  struct Block {
    std::uint64_t owner = 0;
    std::int64_t start = 0;
    std::int64_t end = 0;
    std::array<Draw, block_size> draws{};
  };

  void add_phase(std::int64_t from, const std::vector<double>& weights);
  /// Gives `visit` each source whose count differs between two totals, with both counts.
  template <class Visit>
  static void apportion(const Phase& phase, std::size_t first, std::size_t last, std::int64_t low,
                        std::int64_t high, Visit visit);
  void make_block(std::size_t phase, std::int64_t place, Block& block) const;

  DatasetId id_;
  std::vector<std::int64_t> sizes_;
  std::uint64_t seed_;
  std::vector<Phase> phases_;
};

}  // namespace hodcart::detail
