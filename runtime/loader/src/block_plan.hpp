#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <hodcart/detail/decoding_ahead.hpp>

#include "batch_context.hpp"

namespace hodcart::detail {

/// Tells the caches which blocks one loop is about to read, and which it has done with. One reading
/// thread owns it. Nothing here can fail: a batch decodes what it lacks itself.
class BlockPlan {
 public:
  /// The context must outlive it.
  explicit BlockPlan(const BatchContext& context) : context_(context), decoding_(*context.pool) {}

  /// Call it before the first step. If it `warns`, it logs what will not fit.
  void start(const Schedule& schedule, bool warns);
  /// Call it before the step's batch is started, so that its blocks are decoded in parallel.
  void prepare(const Schedule& schedule, const Step& step) noexcept;
  /// Call it once that batch has been filled.
  void finish(const Schedule& schedule, const Step& step) noexcept;

 private:
  void warn_of_thrashing(const BlockReading& reading) const;

  const BatchContext& context_;
  DecodingAhead decoding_;
  std::int64_t depth_ = 0;  // It stays 0 if no block is to be announced.
  /// Those that the dataset has in several places, so that no one lane can say when they are done.
  boost::unordered_flat_set<std::pair<const BlockCache*, std::size_t>> shared_;
};

}  // namespace hodcart::detail
