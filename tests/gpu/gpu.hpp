#pragma once

#include <ATen/DeviceAccelerator.h>
#include <c10/core/StreamGuard.h>

#include "support/testing.hpp"

namespace testing {

/// Skips the test on a machine without one.
inline c10::Device require_gpu() {
  if (!at::getAccelerator() || at::accelerator::deviceCount() == 0) SKIP("there is no accelerator");
  const c10::Device gpu(*at::getAccelerator(), 0);
  at::zeros({1}, gpu);  // Starts the backend.
  return gpu;
}

inline c10::Stream new_stream(c10::Device gpu) {
  return c10::impl::VirtualGuardImpl(gpu.type()).getNewStream(gpu);
}

/// Queues work on the current stream, so that whatever fails to wait for that stream overtakes it.
inline void hold_up_stream(c10::Device gpu, int products) {
  const at::Tensor square = at::ones({4096, 4096}, gpu);
  for (int i = 0; i < products; ++i) (void)square.mm(square);
}

}  // namespace testing
