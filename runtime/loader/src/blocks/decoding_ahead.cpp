#include "decoding_ahead.hpp"

#include <hodcart/detail/block_cache.hpp>
#include <hodcart/detail/pool_access.hpp>

namespace hodcart::detail {

DecodingAhead::~DecodingAhead() {
  for (auto& [block, job] : jobs_ | std::views::reverse) abandon(job);
}

void DecodingAhead::prepare(const BatchContext& context, const Schedule& schedule,
                            const Step& step) noexcept try {
  if (context.workers == 0 || is_process_exiting()) return;
  for (auto job = jobs_.begin(); job != jobs_.end();) {
    const bool is_over = !job->second.valid() || job->second.ready();
    if (is_over) abandon(job->second);
    job = is_over ? jobs_.erase(job) : std::next(job);
  }
  std::int64_t visited = 0;
  schedule.visit_blocks(step, context.workers, [&](const Block& block) {
    // A step with more blocks than the cache holds would evict its own.
    if (!block.cache || !block.cache->want(block.number) || ++visited > block.cache->capacity())
      return;
    Future<void>& job = jobs_[{block.cache.get(), block.number}];
    if (job.valid()) return;
    job = PoolAccess::submit(*context.pool, JobKind::prefetch,
                             share([cache = block.cache, number = block.number] {
                               if (!is_process_exiting()) cache->decode_ahead(number);
                             }));
  });
} catch (...) {  // NOLINT(bugprone-empty-catch): the batch decodes them itself, or meets the error.
}

}  // namespace hodcart::detail
