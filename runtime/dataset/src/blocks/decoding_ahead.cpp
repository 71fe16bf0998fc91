#include <hodcart/detail/block_cache.hpp>
#include <hodcart/detail/decoding_ahead.hpp>
#include <hodcart/detail/pool_access.hpp>
#include <hodcart/detail/waits.hpp>

namespace hodcart::detail {

// A job does nothing once its block has been left, so none starts while another is waited for.
DecodingAhead::~DecodingAhead() {
  is_over_ = true;
  for (const auto& [key, block] : announced_) block.cache->leave(key.second);
  for (auto& [key, block] : announced_) {
    abandon(block.job);
    block.cache->leave(key.second);
  }
}

void DecodingAhead::expect(const Block& block) {
  if (!block.cache) return;
  Announced& known = announced_[{block.cache.get(), block.number}];
  if (!known.cache) known.cache = block.cache;
  if (!block.cache->announce(block.number) || pool_.workers() == 0 || is_process_exiting()) return;
  if (known.job.valid() && !known.job.ready()) return;
  abandon(known.job);
  known.job = PoolAccess::submit(
      pool_, JobKind::prefetch, share([this, cache = block.cache, number = block.number] {
        const WaitsEndWhen over([this] { return is_over_.load() || is_process_exiting(); });
        if (!is_process_exiting()) cache->decode_ahead(number);
      }));
}

void DecodingAhead::leave(const Block& block) noexcept {
  const auto known = announced_.find({block.cache.get(), block.number});
  if (known == announced_.end()) return;
  abandon(known->second.job);
  block.cache->leave(block.number);
  announced_.erase(known);
}

}  // namespace hodcart::detail
