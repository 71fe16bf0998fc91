#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/streamed_order.hpp>

#include <boost/container/small_vector.hpp>
#include <hodcart/detail/describe.hpp>

#include <numeric>

namespace hodcart::detail {
namespace {

enum StreamedStream : std::uint64_t { line_stream = 64, short_run_stream, within_block_stream };

}  // namespace

StreamedOrder::StreamedOrder(std::int64_t size, std::shared_ptr<const Blocks> blocks,
                             std::int64_t block_size, std::int64_t lanes, StreamKey key)
    : size_(size),
      blocks_(std::move(blocks)),
      block_size_(block_size),
      lanes_(lanes),
      key_(key),
      runs_(blocks_ ? 0 : size, block_size, key.child(line_stream), key.child(short_run_stream)) {
  if (!blocks_) return;
  std::int64_t first = 0;
  for (std::int64_t i = 0; i < std::ssize(blocks_->list); ++i) {
    const std::int64_t end = blocks_->list[i].end;
    if (end > first) line_.push_back({i, 0, end - first, first});
    first = end;
  }
  shuffle_in_place(std::span<Stretch>(line_), key.child(line_stream));
  std::int64_t start = 0;
  for (Stretch& stretch : line_) stretch.start = std::exchange(start, start + stretch.size);
}

StreamedOrder::Stretch StreamedOrder::stretch_at(std::int64_t spot) const {
  if (blocks_) return *std::prev(std::ranges::upper_bound(line_, spot, {}, &Stretch::start));
  const std::int64_t index = runs_(spot);
  const std::int64_t first = index - index % block_size_;
  return {index / block_size_, spot - (index - first), std::min(block_size_, size_ - first), first};
}

// A rank's ordinals come back to each lane at a fixed distance, so those are taken together.
void StreamedOrder::resolve(std::span<std::int64_t> ordinals) const {
  std::size_t period = 1;
  while (period < ordinals.size() && (ordinals[period] - ordinals[0]) % lanes_ != 0) ++period;
  boost::container::small_vector<std::int64_t, 64> spots;
  for (std::size_t first = 0; first < std::min(period, ordinals.size()); ++first) {
    spots.clear();
    for (std::size_t i = first; i < ordinals.size(); i += period) {
      spots.push_back(lane_start(ordinals[i] % lanes_) + ordinals[i] / lanes_);
    }
    resolve_spots({spots.data(), spots.size()});
    for (std::size_t i = 0; i < spots.size(); ++i) ordinals[first + i * period] = spots[i];
  }
}

void StreamedOrder::resolve_spots(std::span<std::int64_t> spots) const {
  while (!spots.empty()) {
    const Stretch stretch = stretch_at(spots.front());
    std::size_t count = 0;
    for (; count < spots.size() && spots[count] >= stretch.start &&
           spots[count] - stretch.start < stretch.size;
         ++count) {
      spots[count] -= stretch.start;
    }
    permute(spots.first(count), stretch.size, key_.child(within_block_stream).child(stretch.first));
    const bool is_listed = blocks_ && !blocks_->examples.empty();
    for (std::int64_t& spot : spots.first(count)) {
      spot = is_listed ? blocks_->examples[stretch.first + spot] : stretch.first + spot;
    }
    spots = spots.subspan(count);
  }
}

void StreamedOrder::visit_blocks(OrdinalRange ordinals, const BlockVisitor& visitor) const {
  if (!blocks_) return;
  const std::int64_t period = lanes_ / std::gcd(lanes_, ordinals.stride);
  const std::int64_t advance = period * ordinals.stride / lanes_;  // In a lane, with each visit.
  std::vector<std::pair<std::int64_t, std::int64_t>> ahead;        // Each block, after its depth.
  for (std::int64_t i = 0; i < period && ordinals.begin + i * ordinals.stride < ordinals.end; ++i) {
    const std::int64_t ordinal = ordinals.begin + i * ordinals.stride;
    const std::int64_t lane = ordinal % lanes_;
    const std::int64_t begin = lane_start(lane) + ordinal / lanes_;
    const std::int64_t last =
        begin + (ordinals.end - 1 - ordinal) / (period * ordinals.stride) * advance;
    if (visitor.question == BlockVisitor::Question::left) {
      visit_left(lane, begin, last, visitor);
      continue;
    }
    Stretch stretch = stretch_at(begin);
    visitor.visit(blocks_->list[stretch.block]);
    while (stretch.end() <= last) {
      stretch = stretch_at(stretch.end());
      visitor.visit(blocks_->list[stretch.block]);
    }
    // Lanes ask at different points of their blocks, so that the decoding is spread out. None asks
    // in the first quarter, when earlier batches may still read the blocks before.
    const std::int64_t due =
        stretch.start + stretch.size / 4 + stretch.size * 3 / 4 / (lanes_ + 1) * lane;
    const std::int64_t depth = last >= due ? visitor.depth : visitor.depth - 1;
    for (std::int64_t step = 0; step < depth && stretch.end() < lane_start(lane + 1); ++step) {
      stretch = stretch_at(stretch.end());
      ahead.emplace_back(step, stretch.block);
    }
  }
  std::ranges::sort(ahead);
  for (const auto& [step, block] : ahead) visitor.visit(blocks_->list[block]);
}

// It starts a block early, since other ranks may have had the ordinals at which that one ended. A
// lane's first block may also be the last of the lane before, which reads it much later.
void StreamedOrder::visit_left(std::int64_t lane, std::int64_t begin, std::int64_t last,
                               const BlockVisitor& visitor) const {
  Stretch stretch = stretch_at(std::max(stretch_at(begin).start - 1, lane_start(lane)));
  for (; stretch.end() <= last; stretch = stretch_at(stretch.end())) {
    if (stretch.start >= lane_start(lane)) visitor.visit(blocks_->list[stretch.block]);
  }
}

std::string StreamedOrder::describe_blocks() const {
  return blocks_ ? describe(*blocks_) : concat("runs of ", block_size_);
}

std::string StreamedOrder::describe(const Blocks& blocks) {
  std::vector<std::int64_t> firsts;
  std::int64_t first = 0;
  for (const Block& block : blocks.list) {
    if (block.end > first) firsts.push_back(first);
    first = block.end;
  }
  return concat(firsts.size(), " blocks ", digest_of(firsts));
}

}  // namespace hodcart::detail
