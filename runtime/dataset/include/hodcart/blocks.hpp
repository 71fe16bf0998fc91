#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace hodcart {

namespace detail {
class BlockCache;

/// The examples in a run, where a dataset has no blocks.
inline constexpr std::int64_t default_block_size = 256;
}  // namespace detail

/// Examples that are cheap to read together, such as a row group or a compressed shard.
struct Block {
  /// How many examples this block and those before it have.
  std::int64_t end = 0;
  /// `block_source` and the library's own sources set these, so that a loader can decode ahead.
  std::shared_ptr<detail::BlockCache> cache{};
  std::size_t number = 0;
};

/// Every example of a dataset, block by block.
struct Blocks {
  std::vector<Block> list{};
  /// The examples' indices in that order, unless they are simply 0, 1, 2 and so on.
  std::vector<std::int64_t> examples{};
};

}  // namespace hodcart
