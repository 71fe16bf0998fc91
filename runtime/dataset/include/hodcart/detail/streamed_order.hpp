#pragma once

// `Order::streamed`. Stored positions depend on every bit of this, so it can never change;
// tests/loader/streamed_test.cpp pins it.

#include <hodcart/detail/block_lists.hpp>

#include <hodcart/detail/permutation.hpp>

namespace hodcart::detail {

/// Asks an order which blocks some of its ordinals concern.
struct BlockVisitor {
  enum class Question {
    expected,  ///< Those that the ordinals read, and then those that are due to be decoded ahead.
    left,      ///< Those that no later ordinal reads.
  };

  Question question;
  /// How many blocks each lane decodes ahead.
  std::int64_t depth;
  c10::function_ref<void(const Block&)> visit;
};

/// The ordinals from `begin` up to `end`, in steps of `stride`.
struct OrdinalRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::int64_t stride = 1;
};

/// The blocks lie end to end in a random order, each shuffled within. That line is cut into lanes,
/// and ordinal p reads lane p mod `lanes`. Any thread may use it.
class StreamedOrder {
 public:
  /// Without `blocks`, they are runs of `block_size`.
  StreamedOrder(std::int64_t size, std::shared_ptr<const Blocks> blocks, std::int64_t block_size,
                std::int64_t lanes, StreamKey key);

  /// Replaces each ordinal with the index of its example.
  void resolve(std::span<std::int64_t> ordinals) const;

  void visit_blocks(OrdinalRange ordinals, const BlockVisitor& visitor) const;
  /// Equal when the blocks have the same sizes.
  [[nodiscard]] std::string describe_blocks() const;
  [[nodiscard]] static std::string describe(const Blocks& blocks);

 private:
  /// A block's part of the line.
  struct Stretch {
    [[nodiscard]] std::int64_t end() const { return start + size; }
    std::int64_t block;
    std::int64_t start;
    std::int64_t size;
    std::int64_t first;  // Its first example, counted block by block.
  };

  [[nodiscard]] std::int64_t lane_start(std::int64_t lane) const {
    return lane * shortest_lane_ + std::min(lane, longer_lanes_);
  }
  [[nodiscard]] Stretch stretch_at(std::int64_t spot) const;
  /// For a lane that reads from the spot `begin` up to `last`.
  void visit_left(std::int64_t lane, std::int64_t begin, std::int64_t last,
                  const BlockVisitor& visitor) const;
  void resolve_spots(std::span<std::int64_t> spots) const;

  std::int64_t size_;
  std::shared_ptr<const Blocks> blocks_;
  std::int64_t block_size_;
  std::int64_t lanes_;
  std::int64_t shortest_lane_ = size_ / lanes_;
  std::int64_t longer_lanes_ = size_ % lanes_;  // The first ones have one example more.
  StreamKey key_;
  std::vector<Stretch> line_;  // If there are blocks. None is empty.
  ShuffledRuns runs_;          // If not.
};

}  // namespace hodcart::detail
