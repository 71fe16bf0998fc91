#pragma once

#include <ATen/DeviceAccelerator.h>
#include <c10/core/StreamGuard.h>

#include "support/testing.hpp"

namespace testing {

inline bool has_gpu() { return at::getAccelerator() && at::accelerator::deviceCount() > 0; }

/// On a machine without one it ends the program, with the status that CTest takes for a skip. Under
/// HODCART_REQUIRE_GPU that is a failure.
inline c10::Device require_gpu() {
  constexpr int skipped = 4;
  if (!has_gpu()) {
    std::fputs("there is no accelerator\n", stderr);
    std::_Exit(std::getenv("HODCART_REQUIRE_GPU") == nullptr ? skipped : EXIT_FAILURE);
  }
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
