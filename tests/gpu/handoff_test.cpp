#include <hodcart/pool.hpp>

#include "gpu/gpu.hpp"

using namespace hodcart;
using namespace testing;

TEST_CASE("a worker changes a shared tensor on the device, and leaves a copied one alone") {
  const c10::Device gpu = require_gpu();
  const Handoff mode = EACH_HANDOFF;
  Pool pool({.workers = 2, .handoff = mode});
  const at::Tensor whole = at::zeros({4, 4}, gpu);
  const at::Tensor row = pool.submit(job(
                                         [](const at::Tensor& all, at::Tensor part) {
                                           all.add_(1);
                                           return part;
                                         },
                                         whole, whole[1]))
                             .get();
  CHECK(row.device() == gpu);
  CHECK(total(row) == 4);
  CHECK(total(whole) == (mode == Handoff::share ? 16 : 0));
}

TEST_CASE("a copy that was queued on any stream is whole when a worker reads it") {
  const c10::Device gpu = require_gpu();
  c10::OptionalStreamGuard stream;
  if (GENERATE(false, true)) stream.reset_stream(new_stream(gpu));
  Pool pool(1);
  const at::Tensor weights = at::zeros({1 << 20}, gpu);
  for (int step = 1; step <= 10; ++step) {
    hold_up_stream(gpu, 10);
    weights.fill_(step);
    auto sum = pool.submit(job(total, copy(weights)));
    weights.zero_();
    CHECK(sum.get() == step << 20);
  }
}

TEST_CASE("a copy lasts while a worker's kernels are queued") {
  const c10::Device gpu = require_gpu();
  const c10::StreamGuard stream(new_stream(gpu));
  Pool pool(1);
  const auto late_sum = [](const at::Tensor& tensor) {
    hold_up_stream(tensor.device(), 10);
    return tensor.sum();
  };
  const at::Tensor weights = at::zeros({1 << 20}, gpu);
  std::vector<at::Tensor> sums;
  for (int step = 1; step <= 10; ++step) {
    sums.push_back(pool.submit(job(late_sum, copy(weights.fill_(step)))).get());
  }
  at::accelerator::synchronizeDevice(gpu.index());
  for (int step = 1; step <= 10; ++step) CHECK(total(sums[step - 1]) == step << 20);
}
