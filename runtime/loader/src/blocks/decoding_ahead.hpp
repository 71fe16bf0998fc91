#pragma once

#include <map>

#include "../batch_context.hpp"

namespace hodcart::detail {

/// The jobs that decode blocks before batches need them. One reading thread owns it.
class DecodingAhead {
 public:
  DecodingAhead() = default;
  DecodingAhead(const DecodingAhead&) = delete;
  DecodingAhead& operator=(const DecodingAhead&) = delete;
  /// Drops those that have not started, and waits for the others.
  ~DecodingAhead();

  /// Call it before the step's batch is started, so that its blocks are decoded side by side.
  void prepare(const BatchContext& context, const Schedule& schedule, const Step& step) noexcept;

 private:
  std::map<std::pair<const BlockCache*, std::size_t>, Future<void>> jobs_;
};

}  // namespace hodcart::detail
