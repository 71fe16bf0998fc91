#include <ATen/ops/rand.h>

#include <hodcart/checkpoints.hpp>

#include "support/folder.hpp"
// Last, for Catch2's sake.
#include "gpu/gpu.hpp"

using namespace hodcart;
using namespace testing;

TEST_CASE("tensors come back on the device that they were saved from, or on the one asked for") {
  const c10::Device gpu = require_gpu();
  const Format format = GENERATE(Format::torch, Format::torch_legacy, Format::t7, Format::t7_ascii,
                                 Format::safetensors);
  const bool mmap = GENERATE(false, true);
  CAPTURE(format, mmap);
  const std::int64_t rows = format == Format::t7_ascii ? 3 : 3000;  // More than one chunk.
  const at::Tensor large = at::arange(rows * 1000, gpu).to(at::kFloat).view({rows, 1000});
  const Dict saved{{"large", large},
                   {"turned", large.t()},
                   {"half", large[0].to(at::kHalf)},
                   {"empty", at::ones({0}, gpu)},
                   {"on_cpu", at::ones({2})}};
  const Folder folder;
  save(saved, folder / "file", {.format = format});

  for (const std::optional<c10::Device> asked : {std::optional<c10::Device>(), {at::kCPU}, {gpu}}) {
    const Value loaded = load(folder / "file", {.mmap = mmap, .device = asked});
    for (const auto& [name, value] : saved) {
      CAPTURE(name.as<std::string>(), asked.has_value());
      const auto original = value.as<at::Tensor>();
      const auto tensor = loaded[name].as<at::Tensor>();
      const c10::Device recorded = format == Format::safetensors ? at::kCPU : original.device();
      CHECK(tensor.device() == asked.value_or(recorded));
      CHECK(tensor.cpu().equal(original.cpu()));
    }
    CHECK(loaded["large"].as<at::Tensor>().is_alias_of(loaded["turned"].as<at::Tensor>()) ==
          (format != Format::safetensors));
  }
  CHECK_ERROR(argument, "is absent",
              load(folder / "file", {.device = c10::Device(gpu.type(), 100)}));
}

TEST_CASE("sparse, narrow and lazy tensors on the device keep what they are") {
  const c10::Device gpu = require_gpu();
  const at::Tensor dense = at::arange(6, gpu).to(at::kFloat).view({2, 3});
  const List saved{dense.to_sparse(),
                   dense.to_sparse_csr(),
                   dense.to(at::kBFloat16).t(),
                   dense.to(at::kFloat8_e4m3fn),
                   dense > 2,
                   (dense * c10::complex<double>(1, 2)).conj(),
                   dense.clone().requires_grad_()};
  const Value loaded = deserialize(serialize(saved));
  for (std::int64_t i = 0; i < std::ssize(saved); ++i) {
    CAPTURE(i);
    const auto original = saved[i].as<at::Tensor>();
    const auto tensor = loaded[i].as<at::Tensor>();
    CHECK(tensor.device() == gpu);
    CHECK(tensor.layout() == original.layout());
    CHECK(tensor.dtype() == original.dtype());
    CHECK(tensor.requires_grad() == original.requires_grad());
    CHECK(tensor.cpu()
              .to_dense()
              .to(at::kComplexFloat)
              .equal(original.cpu().to_dense().to(at::kComplexFloat)));
  }
}

TEST_CASE("raw elements go from and to the device") {
  const at::Tensor turned = at::arange(6, require_gpu()).view({2, 3}).t();
  std::stringstream bytes;
  write_raw(bytes, turned);
  CHECK(read_raw(bytes, turned).equal(turned));
}

TEST_CASE("a tensor on the device that changes during its save is noticed") {
  const at::Tensor weights = at::ones({10 << 20}, require_gpu());
  const Folder folder;
  const auto train = [&](std::uint64_t, std::uint64_t) { weights[5].add_(1); };
  CHECK_ERROR(changed, "changed while",
              save(Dict{{"w", weights}}, folder / "file", {.progress = train}));
}

TEST_CASE("a run's checkpoint has the values of its moment, and the device's generator") {
  const c10::Device gpu = require_gpu();
  const Folder folder;
  Checkpoints run(folder / "run");
  const at::Tensor weights = at::zeros({10 << 20}, gpu);
  hold_up_stream(gpu, 8);
  run.save(1, weights.add_(1), random_state());
  weights.add_(1);
  const at::Tensor drawn = at::rand({8}, gpu);
  const Checkpoint last = run.latest().value();
  CHECK(last.state.as<at::Tensor>().equal(at::ones({10 << 20})));
  set_random_state(last.own);
  CHECK(at::rand({8}, gpu).equal(drawn));
}
