#pragma once

// How many blocks are read at once, unless the options say. The choice depends only on the data and
// the options, so every rank makes the same one. Positions record it, so the rule may change.

#include <hodcart/dataset.hpp>

namespace hodcart::detail {

/// In place of a number of lanes: the examples are shuffled without regard to their blocks.
inline constexpr std::int64_t shuffled_whole = 0;
inline constexpr std::int64_t fewest_default_lanes = 16;
inline constexpr std::int64_t most_lanes = 65536;

/// The lanes of each source of a mix, which share one allowance of memory. A source without blocks
/// is null, and is shuffled whole. All have these fields.
std::vector<std::int64_t> default_lanes(std::span<const std::shared_ptr<const Blocks>> sources,
                                        const std::vector<Field>& fields);

/// The lanes of `Order::streamed`. Without `blocks`, it reads runs of `run` examples.
std::int64_t default_lanes(const std::shared_ptr<const Blocks>& blocks,
                           const std::vector<Field>& fields, std::int64_t size, std::int64_t run);

}  // namespace hodcart::detail
