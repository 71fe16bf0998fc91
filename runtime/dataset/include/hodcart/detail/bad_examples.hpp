#pragma once

#include <hodcart/example_error.hpp>

namespace hodcart::detail {

/// False if the system has failed, or a file has changed: the same example may be sound.
bool is_fault_of_example(const std::exception_ptr& cause);

/// What a loader and a pass do about an example that has failed.
struct BadExamplePolicy {
  /// Reports the example and counts it, or throws. The position is asked for only in that case.
  void apply(const SkippedExample& example, std::int64_t& skipped,
             const std::function<Dict()>& position) const;

  OnError on_error;
  std::int64_t max_skipped;
  const std::function<void(const SkippedExample&)>& on_skip;
};

}  // namespace hodcart::detail
