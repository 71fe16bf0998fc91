// The device paths on a real CUDA libtorch and a simulated runtime, as a rank on GPU 1. Kernels do
// nothing there, so values reach a device only by copies. Each tag needs a process of its own.

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/rand.h>
#include <ATen/record_function.h>
#include <c10/core/DeviceGuard.h>

#include <hodcart/checkpoints.hpp>

#include "gpu/simulated_cuda.hpp"
#include "loader/examples.hpp"
#include "support/folder.hpp"
// Last, for Catch2's sake.
#include "gpu/gpu.hpp"

using namespace hodcart;
using namespace testing;

namespace {

const c10::Device gpu(at::kCUDA, 1);

/// Checks at its end that nothing raced, and that nothing touched GPU 0.
struct RankOnGpu1 {
  explicit RankOnGpu1(bool chooses_device = true) {
    at::globalContext().lazyInitDevice(at::kCUDA);
    if (chooses_device) at::accelerator::setDeviceIndex(gpu.index());
  }
  RankOnGpu1(const RankOnGpu1&) = delete;
  ~RankOnGpu1() {
    CHECK(simulated::take_counts().races == 0);
    CHECK(!simulated::has_context(0));
  }
};

c10::Stream side_stream() {
  const c10::DeviceGuard on_device(gpu);
  return new_stream(gpu);
}

/// The copy is only queued when it returns.
at::Tensor queued_to_gpu(const at::Tensor& tensor) {
  const c10::DeviceGuard on_device(gpu);
  return tensor.pin_memory().to(gpu, tensor.scalar_type(), /*non_blocking=*/true);
}

std::shared_ptr<Dataset> rows_of_their_index(Extent extent) {
  const std::int64_t width = extent == Extent::fixed ? 1000 : -1;
  return make_dataset(160, {{"x", at::kLong, {width}, extent}}, [extent](Row& row) {
    if (extent != Extent::fixed) row.resize(0, 1000);
    std::ranges::fill(row.span<std::int64_t>(0), row.index());
  });
}

at::Tensor first_payload(const Batch& batch, Extent extent) {
  return extent == Extent::ragged ? batch.list("x").front() : batch["x"];
}

}  // namespace

TEST_CASE("the simulation notices each kind of missing wait", "[bed]") {
  const RankOnGpu1 rank;
  const at::Tensor numbers = at::arange(1000);
  const c10::Stream side = side_stream();
  const auto sent_on_side = [&] {
    const c10::StreamGuard on_side(side);
    return queued_to_gpu(numbers);
  };
  (void)sent_on_side().cpu();
  CHECK(simulated::take_counts().races == 1);

  const at::Tensor sent = sent_on_side();
  c10::Event arrived(at::kCUDA);
  arrived.record(side);
  arrived.block(at::accelerator::getCurrentStream(gpu.index()));
  CHECK(sent.cpu().equal(numbers));
  CHECK(simulated::take_counts().races == 0);

  const at::Tensor pinned = numbers.pin_memory();
  (void)pinned.to(gpu, at::kLong, /*non_blocking=*/true);
  pinned.zero_();
  CHECK(simulated::take_counts().races == 1);

  pinned.copy_(sent, /*non_blocking=*/true);
  CHECK(!pinned.equal(numbers));
  at::accelerator::synchronizeDevice(gpu.index());
  CHECK(pinned.equal(numbers));
}

TEST_CASE("batches are whole when they are read, and last while copies are queued", "[loader]") {
  const RankOnGpu1 rank(/*chooses_device=*/false);
  const Extent extent = GENERATE(Extent::fixed, Extent::padded, Extent::ragged);
  const int workers = GENERATE(0, 2);
  const bool only_pins = GENERATE(false, true);
  CAPTURE(extent, workers, only_pins);
  c10::OptionalDeviceGuard chosen;
  LoaderOptions options{.batch_size = 8, .workers = workers, .pin_memory = only_pins};
  if (only_pins) {
    chosen.reset_device(gpu);
  } else {
    options.device = gpu;
  }
  std::vector<at::Tensor> kept;
  for (const Batch& batch : Loader(rows_of_their_index(extent), options).epoch(0)) {
    const at::Tensor x = first_payload(batch, extent);
    REQUIRE(x.device() == (only_pins ? c10::Device(at::kCPU) : gpu));
    kept.push_back(at::empty(x.sizes(), x.options().device(gpu)).copy_(x, /*non_blocking=*/true));
  }
  REQUIRE(kept.size() == 20);
  for (std::int64_t step = 0; step < 20; ++step) {
    CHECK(kept[step].cpu().flatten()[999].item<std::int64_t>() == 8 * step);
  }
  const simulated::Counts counts = simulated::take_counts();
  CHECK(counts.races == 0);
  CHECK(counts.bytes_sent_from_pageable == 0);
}

TEST_CASE("workers, and not the reader, put fields of any extent in pinned memory", "[pinning]") {
  const RankOnGpu1 rank;
  const Extent extent = GENERATE(Extent::fixed, Extent::padded, Extent::ragged);
  LoaderOptions options{.batch_size = 8, .workers = 1, .pin_memory = true};
  if (extent != Extent::ragged && GENERATE(false, true)) {
    options.transform = [](Dict& tensors, Random&) {
      tensors.set("x", tensors["x"].as<at::Tensor>() * 1);
    };
  }
  CAPTURE(extent, static_cast<bool>(options.transform));
  // Jobs inherit the profiler's callbacks, so this one keeps to the thread that calls it first.
  static int copies = 0;
  const auto count = [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
    static const std::thread::id reader = std::this_thread::get_id();
    if (std::this_thread::get_id() == reader && call.name() == std::string_view("aten::copy_"))
      ++copies;
    return nullptr;
  };
  const at::CallbackHandle counting = at::addThreadLocalCallback(at::RecordFunctionCallback(count));
  copies = 0;
  at::ones({1}).copy_(at::ones({1}));
  REQUIRE(copies == 1);
  for (const Batch& batch : Loader(rows_of_their_index(extent), options).epoch(0)) {
    CHECK(first_payload(batch, extent).is_pinned());
    // Until a batch has shown how much memory it needs, the reader has to copy.
    if (batch.indices().front() < 80) copies = 0;
  }
  at::removeCallback(counting);
  CHECK(copies == 0);
}

TEST_CASE("a sparse field reaches the device", "[sparse]") {
  const RankOnGpu1 rank;
  const at::Tensor edges = GENERATE(at::eye(8).to_sparse(), at::eye(8).to_sparse_csr());
  const auto add_edges = [&](Dict& tensors, Random&) { tensors.set("edges", edges); };
  const Loader loader(rows_of_their_index(Extent::fixed), {.device = gpu, .transform = add_edges});
  const at::Tensor arrived = loader.batch(0, 0)["edges"];
  CHECK(arrived.device() == gpu);
  CHECK(arrived.layout() == edges.layout());
  CHECK(arrived.values().cpu().equal(edges.values()));
}

TEST_CASE("a copying handoff waits for the stream of a thread that chose no device", "[copy]") {
  const RankOnGpu1 rank(/*chooses_device=*/false);
  c10::impl::VirtualGuardImpl(at::kCUDA).exchangeStream(side_stream());
  const at::Tensor numbers = at::arange(1000);
  const auto fetch = [](const at::Tensor& tensor) { return tensor.cpu(); };
  CHECK(Pool(1).submit(job(fetch, copy(queued_to_gpu(numbers)))).get().equal(numbers));
}

TEST_CASE("a job starts on the device of the call that added it", "[job]") {
  Pool pool(GENERATE(0, 1));
  const RankOnGpu1 rank;
  const auto device = [] { return at::empty({1}, at::kCUDA).device(); };
  CHECK(pool.submit(device).get() == gpu);
  CHECK(pool.submit([] {}).then(device).get() == gpu);
  CHECK(pool.submit([&] { return pool.submit(device).get(); }).get() == gpu);
  CHECK(pool.broadcast(device) == std::vector{gpu});
  pool.addjob(device, [](c10::Device found) { CHECK(found == gpu); });
  pool.synchronize();
  std::atomic<int> index = -1;
  pool.parallel_for(0, 8, [&](std::int64_t, std::int64_t) { index = device().index(); });
  CHECK(index == 1);
}

TEST_CASE("work on the CPU does not start the driver, which a later fork would break", "[idle]") {
  const Folder folder;
  Checkpoints run(folder / "run");
  CHECK(Pool(1).submit([] { return 1; }).get() == 1);
  CHECK(gather(Loader(numbered(4)).epoch(0)) == up_to(4));
  run.save(1, at::ones({2}), random_state());
  set_random_state(run.latest().value().own);
  CHECK(!simulated::has_started());
}

TEST_CASE("a save fetches each byte once, through pinned memory, beside the trainer", "[save]") {
  const RankOnGpu1 rank;
  const Folder folder;
  const Format format = GENERATE(Format::torch, Format::safetensors);
  const at::Tensor numbers = at::rand({5 << 20});
  const Dict state{{"w", queued_to_gpu(numbers)}};
  save(state, folder / "file", {.format = format});
  const simulated::Counts counts = simulated::take_counts();
  constexpr int two_sums = 16;
  CHECK(counts.bytes_fetched == (20 << 20) + two_sums);
  CHECK(counts.bytes_fetched_to_pageable <= two_sums);
  CHECK(counts.bytes_fetched_on_default_stream == 0);
  CHECK(counts.races == 0);
  CHECK(load(folder / "file", {.device = at::kCPU})["w"].as<at::Tensor>().equal(numbers));
}

TEST_CASE("tensors from one GPU are loaded on the current one", "[load]") {
  const Folder folder;
  const auto saved_from = [&](const std::string& first, const std::string& second) {
    // The older format has no checksum, so the devices' names can be changed in place.
    std::string bytes = serialize(List{at::ones({2}).to(gpu), at::ones({3}).to(gpu), at::ones({4})},
                                  {.format = Format::torch_legacy});
    bytes.replace(bytes.find("cuda:1"), first.size(), first);
    bytes.replace(bytes.rfind("cuda:"), second.size(), second);
    std::vector<std::string> devices;
    for (const Value& tensor : load(folder.write("file", bytes)).as<List>()) {
      devices.push_back(tensor.as<at::Tensor>().device().str());
    }
    return devices;
  };
  using Devices = std::vector<std::string>;
  {
    const RankOnGpu1 rank;
    CHECK(saved_from("cuda:0", "cuda:0") == Devices{"cuda:1", "cuda:1", "cpu"});
    CHECK(saved_from("cuda:7", "cuda:7") == Devices{"cuda:1", "cuda:1", "cpu"});
  }
  const Value both = deserialize(
      serialize(List{at::ones({2}).to(c10::Device(at::kCUDA, 0)), at::ones({2}).to(gpu)}));
  CHECK(both[0].as<at::Tensor>().device().index() == 0);
  CHECK(both[1].as<at::Tensor>().device().index() == 1);
}

TEST_CASE("a run's checkpoint takes no memory on the GPU, and has its generator", "[run]") {
  const RankOnGpu1 rank;
  const Folder folder;
  at::Generator generator = at::globalContext().defaultGenerator(gpu);
  generator.set_current_seed(7);
  const at::Tensor numbers = at::rand({5 << 20});
  const at::Tensor weights = at::zeros({5 << 20}, gpu);
  const at::Tensor pinned = numbers.pin_memory();
  (void)simulated::take_counts();

  Checkpoints run(folder / "run");
  weights.copy_(pinned, /*non_blocking=*/true);
  run.save(1, Dict{{"w", weights}, {"tied", weights.view({5, -1})}}, random_state());
  weights.zero_();
  generator.set_current_seed(8);
  const Checkpoint last = run.latest().value();
  const simulated::Counts counts = simulated::take_counts();
  CHECK(counts.bytes_allocated == 0);
  CHECK(counts.bytes_fetched == 20 << 20);
  CHECK(counts.bytes_fetched_to_pageable + counts.bytes_fetched_on_default_stream == 0);
  CHECK(counts.races == 0);
  CHECK(last.state["w"].as<at::Tensor>().equal(numbers));
  CHECK(last.state["tied"].as<at::Tensor>().is_alias_of(last.state["w"].as<at::Tensor>()));
  set_random_state(last.own);
  CHECK(generator.current_seed() == 7);
}
