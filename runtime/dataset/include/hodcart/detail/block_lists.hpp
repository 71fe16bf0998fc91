#pragma once

// A dataset's blocks, and how they pass through wrappers.

#include <c10/util/FunctionRef.h>

#include <hodcart/dataset.hpp>
#include <hodcart/detail/fork_safe_mutex.hpp>

namespace hodcart::detail {

/// Those of several datasets that are read together. Any may be null.
using BlockLists = std::vector<std::shared_ptr<const Blocks>>;

/// The blocks of a dataset of `size` whose example i lies in the block of `inner_index(i)`. Null if
/// `inner` is, or lacks one of those examples.
std::shared_ptr<const Blocks> regrouped(const std::shared_ptr<const Blocks>& inner,
                                        std::int64_t size,
                                        c10::function_ref<std::int64_t(std::int64_t)> inner_index);
/// The dataset's blocks. Throws Error unless they hold each example once.
std::shared_ptr<const Blocks> checked_blocks(const Dataset& dataset);

/// Remembers what `regrouped` gave, for a wrapper whose indices never change.
class RegroupedBlocks {
 public:
  std::shared_ptr<const Blocks> of(const Dataset& inner, std::int64_t size,
                                   c10::function_ref<std::int64_t(std::int64_t)> inner_index) const;

 private:
  mutable ForkSafeMutex mutex_;
  mutable std::shared_ptr<const Blocks> inner_;
  mutable std::shared_ptr<const Blocks> own_;
};

}  // namespace hodcart::detail
