#include <hodcart/detail/lanes.hpp>

#include <hodcart/detail/block_cache.hpp>
#include <map>
#include <numeric>
#include <set>

namespace hodcart::detail {
namespace {

// This is half of the usual memory budget, because the sizes of blocks are only estimates.
constexpr double mixing_allowance = 512 << 20;

/// A guess, for examples whose source does not say what its blocks take.
double bytes_of_example(const std::vector<Field>& fields) {
  constexpr double usual_varying_bytes = 4096;
  double total = 1;
  for (const Field& field : fields) {
    auto bytes = static_cast<double>(c10::elementSize(field.dtype));
    for (const std::int64_t size : field.shape) bytes *= static_cast<double>(size);
    total += std::ranges::count(field.shape, -1) > 0 ? usual_varying_bytes : bytes;
  }
  return total;
}

/// The decoded sizes of some blocks. A block that is added twice counts once.
class Footprint {
 public:
  void add(const Blocks& blocks, double example_bytes) {
    std::int64_t begin = 0;
    for (const Block& block : blocks.list) {
      const auto examples = static_cast<double>(block.end - begin);
      begin = block.end;
      if (!block.cache) {
        sizes_[nullptr].push_back(examples * example_bytes);
      } else if (seen_.emplace(block.cache.get(), block.number).second) {
        sizes_[block.cache.get()].push_back(block.cache->estimated_bytes(block.number));
      }
    }
  }

  /// By cache. Null stands for the blocks that have none.
  [[nodiscard]] const auto& sizes() const { return sizes_; }
  [[nodiscard]] double total() const {
    double total = 0;
    for (const auto& [cache, sizes] : sizes_)
      total = std::reduce(sizes.begin(), sizes.end(), total);
    return total;
  }

 private:
  std::map<const BlockCache*, std::vector<double>> sizes_;
  std::set<std::pair<const BlockCache*, std::size_t>> seen_;
};

/// How many of the largest blocks fit together. It is infinite if all do.
double blocks_that_fit(std::vector<double> sizes, double bytes) {
  std::ranges::sort(sizes, std::greater());
  std::partial_sum(sizes.begin(), sizes.end(), sizes.begin());
  const auto too_many = std::ranges::upper_bound(sizes, bytes);
  if (too_many == sizes.end()) return std::numeric_limits<double>::infinity();
  return static_cast<double>(too_many - sizes.begin());
}

// A lane holds the block that it reads and the one that is decoded ahead.
std::int64_t lanes_for(double blocks_held) {
  if (std::isinf(blocks_held)) return shuffled_whole;
  std::int64_t lanes = fewest_default_lanes;
  while (lanes < most_lanes && static_cast<double>(4 * lanes) <= blocks_held) lanes *= 2;
  return lanes;
}

using SourcesByCache = std::map<const BlockCache*, int>;

/// Sources that read through one cache share its `cache_bytes`.
std::int64_t lanes_within(const Footprint& footprint, double bytes, const SourcesByCache& sharing) {
  std::vector<double> all;
  double held = std::numeric_limits<double>::infinity();
  for (const auto& [cache, sizes] : footprint.sizes()) {
    all.insert(all.end(), sizes.begin(), sizes.end());
    if (cache == nullptr || !cache->given_limit()) continue;
    const int sources = sharing.contains(cache) ? sharing.at(cache) : 1;
    const double share = static_cast<double>(*cache->given_limit()) / sources;
    held = std::min(held, blocks_that_fit(sizes, share));
  }
  return lanes_for(std::min(held, blocks_that_fit(std::move(all), bytes)));
}

}  // namespace

std::vector<std::int64_t> default_lanes(std::span<const std::shared_ptr<const Blocks>> sources,
                                        const std::vector<Field>& fields) {
  const double example_bytes = bytes_of_example(fields);
  std::vector<std::int64_t> lanes(sources.size(), shuffled_whole);
  Footprint together;
  for (const auto& blocks : sources) {
    if (blocks) together.add(*blocks, example_bytes);
  }
  if (lanes_within(together, mixing_allowance, {}) == shuffled_whole) return lanes;

  std::vector<Footprint> footprints(sources.size());
  std::multimap<double, std::size_t> by_size;
  SourcesByCache sharing;
  for (std::size_t source = 0; source < sources.size(); ++source) {
    if (!sources[source]) continue;
    footprints[source].add(*sources[source], example_bytes);
    by_size.emplace(footprints[source].total(), source);
    for (const auto& [cache, sizes] : footprints[source].sizes()) ++sharing[cache];
  }
  // The smallest sources choose first, so that the larger ones get what they leave over.
  double bytes_left = mixing_allowance;
  auto sources_left = static_cast<double>(by_size.size());
  for (const auto& [total, source] : by_size) {
    const double share = bytes_left / sources_left;
    lanes[source] = lanes_within(footprints[source], share, sharing);
    bytes_left -= std::min(total, share);
    --sources_left;
  }
  return lanes;
}

std::int64_t default_lanes(const std::shared_ptr<const Blocks>& blocks,
                           const std::vector<Field>& fields, std::int64_t size, std::int64_t run) {
  if (blocks) return default_lanes({&blocks, 1}, fields).front();
  const double examples_held = mixing_allowance / bytes_of_example(fields);
  if (static_cast<double>(size) <= examples_held) return shuffled_whole;
  return lanes_for(examples_held / static_cast<double>(run));
}

}  // namespace hodcart::detail
