#pragma once

// What a test can ask of the simulated CUDA runtime.

#include <cstdint>

namespace simulated {

struct Counts {
  /// Copies that touch the same memory with nothing to order them, or whose pinned source the host
  /// changed before it knew that they had ended.
  std::int64_t races = 0;
  std::int64_t bytes_allocated = 0;  // On the devices.
  std::int64_t bytes_fetched = 0;
  std::int64_t bytes_fetched_to_pageable = 0;
  std::int64_t bytes_fetched_on_default_stream = 0;
  std::int64_t bytes_sent_from_pageable = 0;
};

/// Since the call before.
Counts take_counts();
bool has_context(int device);
/// Whether anything has been asked of the runtime that would have started the driver.
bool has_started();

}  // namespace simulated
