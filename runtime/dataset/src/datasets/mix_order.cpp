#include "mix_order.hpp"

#include <cmath>
#include <hodcart/detail/block_lists.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <map>
#include <numeric>

namespace hodcart::detail {
namespace {

enum MixStream : std::uint64_t { round_stream = 16, pass_stream, loader_seed_stream };

StreamKey key_of_seeds(std::uint64_t own, std::uint64_t loader) {
  const StreamKey key = StreamKey().child(own);
  return loader == 0 ? key : key.child(loader_seed_stream).child(loader);
}

double weigh(const std::vector<double>& weights, std::size_t first, std::size_t last,
             std::vector<std::uint64_t>& left_shares) {
  if (last - first == 1) return weights[first];
  const std::size_t middle = std::midpoint(first, last);
  const double left = weigh(weights, first, middle, left_shares);
  const double both = left + weigh(weights, middle, last, left_shares);
  left_shares[middle] = std::isnormal(both) ? static_cast<std::uint64_t>(left / both * 0x1p62) : 0;
  return std::isnormal(both) || std::isinf(both) ? both : 0;
}

}  // namespace

template <class Visit>
void MixOrder::apportion(const Phase& phase, std::size_t first, std::size_t last, std::int64_t low,
                         std::int64_t high, Visit visit) {
  if (low == high) return;
  if (last - first == 1) return visit(first, low, high);
  const std::size_t middle = std::midpoint(first, last);
  const auto left_of = [&](std::int64_t total) {
    return static_cast<std::int64_t>(
        (static_cast<__uint128_t>(total) * phase.left_shares[middle] + (1ULL << 61)) >> 62);
  };
  apportion(phase, first, middle, left_of(low), left_of(high), visit);
  apportion(phase, middle, last, low - left_of(low), high - left_of(high), visit);
}

MixOrder::MixOrder(std::vector<std::int64_t> sizes,
                   std::vector<std::shared_ptr<const Blocks>> blocks,
                   std::vector<std::int64_t> lanes, const std::vector<double>& weights,
                   const MixOptions& options, std::uint64_t loader_seed)
    : sizes_(std::move(sizes)),
      seed_(options.seed),
      key_(key_of_seeds(options.seed, loader_seed)),
      blocks_(std::move(blocks)),
      lanes_(std::move(lanes)),
      passes_(2 * sizes_.size()) {
  for (std::size_t i = 0; i < blocks_.size(); ++i) {
    if (!blocks_[i]) {
      lanes_[i] = shuffled_whole;
      continue;
    }
    blocks_text_ += concat(", source ", i, " in ", StreamedOrder::describe(*blocks_[i]));
    has_lanes_ = has_lanes_ || lanes_[i] != shuffled_whole;
  }
  add_phase(0, weights);
  std::int64_t last = -1;
  for (const MixChange& change : options.changes) {
    if (change.from <= last) {
      fail("the changes of a mix must start at 0 or later and rise, but one is from ", change.from);
    }
    add_phase(last = change.from, change.weights);
  }
}

void MixOrder::add_phase(std::int64_t from, const std::vector<double>& weights) {
  const std::size_t count = sizes_.size();
  if (weights.size() != count) {
    fail("the change from ", from, " has ", weights.size(), " weights for ", count, " sources");
  }
  for (std::size_t i = 0; i < count; ++i) {
    if (!(weights[i] >= 0) || !std::isfinite(weights[i])) {
      fail("source ", i, " has the weight ", weights[i],
           ", but it must be finite and not negative");
    }
    if (weights[i] > 0 && sizes_[i] == 0) fail("source ", i, " is empty, so it cannot have weight");
  }
  Phase phase{from, weights, std::vector<std::uint64_t>(count), std::vector<std::int64_t>(count)};
  if (const double sum = weigh(weights, 0, count, phase.left_shares); !std::isnormal(sum)) {
    fail("the weights of a mix must have a finite sum above 0, but it is ", sum);
  }
  // The last phase's last round is cut short, so a change leaves all before it as it was.
  if (!phases_.empty()) {
    const Phase& before = phases_.back();
    Round round;
    make_round(phases_.size() - 1, from, round);
    phase.drawn_before = before.drawn_before;
    apportion(
        before, 0, count, 0, round.start - before.from,
        [&](std::size_t source, auto, std::int64_t drawn) { phase.drawn_before[source] += drawn; });
    for (std::int64_t i = 0; i < from - round.start; ++i)
      ++phase.drawn_before[round.draws[i].source];
  }
  phases_.push_back(std::move(phase));
}

void MixOrder::make_round(std::size_t phase_number, std::int64_t ordinal, Round& round) const {
  const Phase& phase = phases_[phase_number];
  const std::int64_t before = (ordinal - phase.from) / round_size * round_size;
  std::array<Draw, round_size> next;  // For each source that is present.
  std::array<std::uint8_t, round_size> order{};
  std::uint8_t present = 0;
  auto* out = order.data();
  apportion(phase, 0, sizes_.size(), before, before + round_size,
            [&](std::size_t source, std::int64_t low, std::int64_t high) {
              const std::int64_t drawn = phase.drawn_before[source] + low;
              next[present] = {source, drawn % sizes_[source], drawn / sizes_[source]};
              out = std::fill_n(out, high - low, present++);
            });
  round.start = phase.from + before;
  round.end = round.start + round_size;
  if (phase_number + 1 < phases_.size())
    round.end = std::min(round.end, phases_[phase_number + 1].from);
  shuffle_in_place(std::span<std::uint8_t>(order), key_.child(round_stream).child(round.start));
  for (std::int64_t i = 0; i < round_size; ++i) {
    Draw& draw = next[order[i]];
    round.draws[i] = draw;
    if (++draw.index == sizes_[draw.source]) draw = {draw.source, 0, draw.epoch + 1};
  }
  round.owner = id_.value;
}

Draw MixOrder::at(std::int64_t ordinal) const {
  static constinit thread_local Round round;  // Neighbouring ordinals are read together.
  if (round.owner != id_.value || ordinal < round.start || ordinal >= round.end) {
    const auto after = std::ranges::upper_bound(phases_, ordinal, {}, &Phase::from);
    make_round(after - phases_.begin() - 1, ordinal, round);
  }
  return round.draws[ordinal - round.start];
}

StreamKey MixOrder::key_of(const Draw& pass) const {
  return key_.child(pass_stream).child(pass.source).child(pass.epoch);
}

std::shared_ptr<const StreamedOrder> MixOrder::streamed(const Draw& pass) const {
  auto& [epoch, known] = passes_[2 * pass.source + pass.epoch % 2];
  if (const std::lock_guard lock(mutex_); known && epoch == pass.epoch) return known;
  const auto order = std::make_shared<const StreamedOrder>(
      sizes_[pass.source], blocks_[pass.source], 1, lanes_[pass.source], key_of(pass));
  const std::lock_guard lock(mutex_);
  epoch = pass.epoch;
  return known = order;
}

void MixOrder::shuffle(const Draw& pass, std::span<std::int64_t> ordinals) const {
  if (lanes_[pass.source] != shuffled_whole) return streamed(pass)->resolve(ordinals);
  permute(ordinals, sizes_[pass.source], key_of(pass));
}

void MixOrder::visit_blocks(OrdinalRange ordinals, const BlockVisitor& visitor) const {
  if (!has_lanes_) return;
  std::map<std::pair<std::size_t, std::int64_t>, OrdinalRange> passes;
  for (std::int64_t ordinal = ordinals.begin; ordinal < ordinals.end; ordinal += ordinals.stride) {
    const Draw draw = at(ordinal);
    if (lanes_[draw.source] == shuffled_whole) continue;
    passes.try_emplace({draw.source, draw.epoch}, OrdinalRange{draw.index}).first->second.end =
        draw.index + 1;
  }
  for (const auto& [pass, within] : passes) {
    streamed({pass.first, 0, pass.second})->visit_blocks(within, visitor);
  }
}

std::string MixOrder::describe(std::int64_t ordinals) const {
  std::string weights = blocks_text_;
  for (const Phase& phase : phases_) {
    if (phase.from >= ordinals && &phase != &phases_.front()) break;
    weights += concat(", from ", phase.from, ':');
    for (const double weight : phase.weights) weights += ' ' + number_text(weight);
  }
  constexpr std::size_t longest = 200;
  return concat("seed ", seed_, weights.size() > longest ? ", " + digest_of(weights) : weights);
}

}  // namespace hodcart::detail
