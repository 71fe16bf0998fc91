#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <hodcart/detail/block_cache.hpp>

namespace hodcart::detail {

/// While it lives, this thread holds on to the blocks that it reads. A row then takes no lock, and
/// the cache misses of several rows overlap. Their reads are counted when it lets go of them.
class BlockPins {
 public:
  struct Pin {
    std::shared_ptr<BlockCache> cache;
    BlockCache::Decoded block;
    const ExampleBlock* in_memory = nullptr;
    std::int64_t reads = 0;
  };

  BlockPins();
  BlockPins(const BlockPins&) = delete;
  BlockPins& operator=(const BlockPins&) = delete;
  ~BlockPins();

  /// Null if this thread has none.
  static BlockPins* current();

  /// Null if it is not held. A Pin lasts until the next is added.
  Pin* find(const BlockCache* cache, std::size_t number) {
    const auto found = pins_.find({cache, number});
    return found == pins_.end() ? nullptr : &found->second;
  }
  [[nodiscard]] bool is_full() const { return pins_.size() >= most_pins; }
  Pin& add(const std::shared_ptr<BlockCache>& cache, std::size_t number, BlockCache::Decoded block);
  /// The budget cannot free a block that is held, so call this before anything slow.
  void release() noexcept;

  /// Prefetches a row of a block that is held. Its bytes are fetched
  /// a few calls later, since the place of those must come first.
  void prefetch(const ExampleBlock& block, std::int64_t row);

 private:
  static constexpr std::size_t most_pins = 1024;

  BlockPins* const outer_;
  boost::unordered_flat_map<std::pair<const BlockCache*, std::size_t>, Pin> pins_;
  std::array<std::pair<const ExampleBlock*, std::int64_t>, 3> half_fetched_{};
  std::size_t oldest_ = 0;
};

}  // namespace hodcart::detail
