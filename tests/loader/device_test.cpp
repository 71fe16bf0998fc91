#include <ATen/DeviceAccelerator.h>

#include "loader/examples.hpp"
#include "loader/fake_device.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

// A backend cannot be removed again, so this is one case, hidden from runs of the whole program.
TEST_CASE("batches reach a device on a side stream, before they are read", "[.]") {
  CHECK_ERROR(argument, "the device xpu:0 is absent",
              Loader(numbered(1), {.device = {c10::kXPU, 0}}));
  if (!at::getAccelerator())
    CHECK_ERROR(argument, "pin_memory", Loader(numbered(1), {.pin_memory = true}));

  const c10::Device device = fake_device::install();
  CHECK_ERROR(argument, "there are only 2", Loader(numbered(1), {.device = {device.type(), 2}}));
  CHECK(fake_device::is_pinned(
      Loader(numbered(1), {.pin_memory = true}).batch(0, 0)["noise"].const_data_ptr()));
  const auto sentences = make_dataset(4, {{"x", at::kLong, {-1}, Extent::padded}},
                                      [](Row& row) { row.resize(0, 2), row.tensor(0).fill_(7); });
  const at::Tensor pinned = Loader(sentences, {.pin_memory = true}).batch(0, 0)["x"];
  CHECK(fake_device::is_pinned(pinned.const_data_ptr()));
  CHECK(elements(pinned) == Indices{7, 7});
  {
    const auto pool = std::make_shared<Pool>(2);
    const Loader loader(numbered(200), {.batch_size = 4, .pool = pool, .device = device});
    int overlapped = 0;
    for (const Batch& batch : loader.epoch(0)) {
      REQUIRE(batch["index"].device() == device);
      const auto* on_device = batch["index"].const_data_ptr<std::int64_t>();
      CHECK(Indices(on_device, on_device + 4) == batch.indices());
      pool->synchronize();
      overlapped += fake_device::counts().copies_waiting > 0 ? 1 : 0;
    }
    CHECK(overlapped > 40);
    CHECK(fake_device::counts().host_waits == 0);
  }
  const fake_device::Counts counts = fake_device::counts();
  CHECK(counts.copies_on_default_stream == 0);
  CHECK(counts.copies_from_pageable_memory == 0);
  CHECK(counts.sources_freed_too_early == 0);
  CHECK(counts.blocks_recorded_for_default_stream == 100);
  CHECK(counts.copies_waiting == 0);
  CHECK(counts.contexts_on_other_device == 0);
  CHECK(counts.calls_from_workers == 0);
}
