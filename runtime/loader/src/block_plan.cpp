#include "block_plan.hpp"

#include <hodcart/detail/block_cache.hpp>
#include <hodcart/detail/disk_cache.hpp>

namespace hodcart::detail {
namespace {

template <class Visit>
void for_each_cached_block(const BlockLists& lists, Visit visit) {
  for (const std::shared_ptr<const Blocks>& blocks : lists) {
    if (!blocks) continue;
    for (const Block& block : blocks->list) {
      if (block.cache) visit(block);
    }
  }
}

}  // namespace

void BlockPlan::start(const Schedule& schedule, bool warns) {
  const BlockReading reading = schedule.reading();
  boost::unordered_flat_set<std::pair<const BlockCache*, std::size_t>> seen;
  const Block* largest = nullptr;
  const auto bytes_of = [](const Block& block) {
    return block.cache->estimated_bytes(block.number);
  };
  for_each_cached_block(reading.blocks, [&](const Block& block) {
    if (!seen.emplace(block.cache.get(), block.number).second)
      shared_.emplace(block.cache.get(), block.number);
    if (largest == nullptr || bytes_of(block) > bytes_of(*largest)) largest = &block;
  });
  if (warns || largest != nullptr) BlockCache::update_shared_budget();
  if (largest != nullptr && reading.lanes > 0) {
    // Each worker should have a block to decode, however few the lanes are, if the memory allows.
    const std::int64_t for_workers = (context_.workers + reading.lanes - 1) / reading.lanes;
    const std::int64_t fitting =
        largest->cache->limit() / std::max<std::int64_t>(bytes_of(*largest), 1);
    depth_ = std::max<std::int64_t>(std::min(for_workers, fitting / reading.lanes - 1), 1);
  }
  if (warns) warn_of_thrashing(reading);
}

void BlockPlan::warn_of_thrashing(const BlockReading& reading) const {
  const BlockLists lists =
      reading.blocks.empty() ? BlockLists{checked_blocks(*context_.dataset)} : reading.blocks;
  boost::unordered_flat_set<std::pair<const BlockCache*, std::size_t>> seen;
  BlockCache* first = nullptr;
  double all = 0;
  double shared = 0;
  for_each_cached_block(lists, [&](const Block& block) {
    if (!seen.emplace(block.cache.get(), block.number).second) return;
    const auto bytes = static_cast<double>(block.cache->estimated_bytes(block.number));
    if (first == nullptr) first = block.cache.get();
    all += bytes;
    if (shared_.contains({block.cache.get(), block.number})) shared += bytes;
  });
  if (first == nullptr) return;
  const double in_lanes =
      all / static_cast<double>(seen.size()) * static_cast<double>(reading.lanes);
  const double held = reading.lanes == 0 ? all : std::min(all, shared + in_lanes);
  const double beyond_memory = held - static_cast<double>(first->limit());
  const bool reads_one_block = reading.lanes == 1 && shared == 0;
  if (reads_one_block || beyond_memory <= 0) return;
  if (beyond_memory <= static_cast<double>(disk_cache_space() + SpilledBytes::total())) return;

  if (context_.spec.has_sampler()) return first->report_thrashing("");
  if (shared > 0) return first->report_thrashing("give each source files of its own, or ");
  const bool has_lanes =
      context_.spec.order.order == Order::streamed || context_.dataset->mix_order() != nullptr;
  if (has_lanes) return first->report_thrashing("set fewer `lanes`, or ");
  first->report_thrashing("use Order::streamed, or ");
}

void BlockPlan::prepare(const Schedule& schedule, const Step& step) noexcept try {
  if (depth_ == 0) return;
  const auto expect = [&](const Block& block) { decoding_.expect(block); };
  schedule.visit_blocks(step, {BlockVisitor::Question::expected, depth_, expect});
} catch (...) {  // NOLINT(bugprone-empty-catch)
}

void BlockPlan::finish(const Schedule& schedule, const Step& step) noexcept try {
  if (depth_ == 0) return;
  const auto leave = [&](const Block& block) {
    if (!shared_.contains({block.cache.get(), block.number})) decoding_.leave(block);
  };
  schedule.visit_blocks(step, {BlockVisitor::Question::left, depth_, leave});
} catch (...) {  // NOLINT(bugprone-empty-catch)
}

}  // namespace hodcart::detail
