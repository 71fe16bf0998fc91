#pragma once

#include <c10/core/Device.h>

#include <string>
#include <vector>

/// An accelerator whose copies happen as late as the rules allow: when something waits for them.
namespace testing::fake_device {

/// Makes it libtorch's accelerator, for the rest of the process. Returns the second of its devices.
c10::Device install();

struct Counts {
  int copies_on_default_stream = 0;
  int copies_from_pageable_memory = 0;
  int copies_waiting = 0;
  int sources_freed_too_early = 0;
  int blocks_recorded_for_default_stream = 0;
  int host_waits = 0;
  int contexts_on_other_device = 0;
  int calls_from_workers = 0;
};
Counts counts();
bool is_pinned(const void* data);

}  // namespace testing::fake_device
