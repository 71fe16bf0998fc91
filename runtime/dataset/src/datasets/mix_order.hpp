#pragma once

// Which source, and which of its examples, stands at each ordinal of a mix. Stored positions depend
// on every bit of this, so it can never change; tests/loader/mix_test.cpp pins it.

#include <array>
#include <hodcart/datasets.hpp>
#include <hodcart/detail/fork_safe_mutex.hpp>

#include <hodcart/detail/lanes.hpp>
#include <hodcart/detail/streamed_order.hpp>
#include "sources.hpp"

namespace hodcart::detail {

class MixOrder {
 public:
  /// Each source has a size, blocks or null, lanes and a weight. Throws Error for bad weights or
  /// changes.
  MixOrder(std::vector<std::int64_t> sizes, std::vector<std::shared_ptr<const Blocks>> blocks,
           std::vector<std::int64_t> lanes, const std::vector<double>& weights,
           const MixOptions& options, std::uint64_t loader_seed);

  [[nodiscard]] const std::vector<std::int64_t>& lanes() const { return lanes_; }

  /// The source and its pass. The index is an ordinal in that pass, until `shuffle` has seen it.
  [[nodiscard]] Draw at(std::int64_t ordinal) const;
  void shuffle(const Draw& pass, std::span<std::int64_t> ordinals) const;
  /// As `StreamedOrder::visit_blocks`, for each source that is read in lanes.
  void visit_blocks(OrdinalRange ordinals, const BlockVisitor& visitor) const;

  /// The seed, and the weights that the first `ordinals` have come under.
  [[nodiscard]] std::string describe(std::int64_t ordinals) const;
  [[nodiscard]] bool changes_within(std::int64_t begin, std::int64_t end) const {
    const auto first =
        std::ranges::lower_bound(phases_.begin() + 1, phases_.end(), begin, {}, &Phase::from);
    return first != phases_.end() && first->from < end;
  }

 private:
  static constexpr std::int64_t round_size = 64;

  /// The ordinals under one set of weights. The sources are the leaves of a tree, each of whose
  /// nodes gives its left half a fixed share of its count, rounded. So counts only ever rise.
  struct Phase {
    std::int64_t from;
    std::vector<double> weights;
    std::vector<std::uint64_t> left_shares;  // In 2^-62, by the first source of the right half.
    std::vector<std::int64_t> drawn_before;  // By source.
  };
  struct Round {
    std::uint64_t owner = 0;
    std::int64_t start = 0;
    std::int64_t end = 0;
    std::array<Draw, round_size> draws{};
  };

  void add_phase(std::int64_t from, const std::vector<double>& weights);
  /// Gives `visit` each source whose count differs between two totals, with both counts.
  template <class Visit>
  static void apportion(const Phase& phase, std::size_t first, std::size_t last, std::int64_t low,
                        std::int64_t high, Visit visit);
  void make_round(std::size_t phase, std::int64_t ordinal, Round& round) const;
  [[nodiscard]] StreamKey key_of(const Draw& pass) const;
  [[nodiscard]] std::shared_ptr<const StreamedOrder> streamed(const Draw& pass) const;

  DatasetId id_;
  std::vector<std::int64_t> sizes_;
  std::uint64_t seed_;
  StreamKey key_;
  std::vector<Phase> phases_;
  std::vector<std::shared_ptr<const Blocks>> blocks_;
  std::vector<std::int64_t> lanes_;
  bool has_lanes_ = false;
  std::string blocks_text_;  // For `describe`.
  mutable ForkSafeMutex mutex_;
  /// The last even and odd pass of each source with blocks. Guarded by mutex_.
  mutable std::vector<std::pair<std::int64_t, std::shared_ptr<const StreamedOrder>>> passes_;
};

}  // namespace hodcart::detail
