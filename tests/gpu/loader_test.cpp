#include "loader/examples.hpp"
// Last, for Catch2's sake.
#include "gpu/gpu.hpp"

using namespace hodcart;
using namespace testing;

namespace {

// Large enough that a copy to the device takes longer than starting a kernel.
std::shared_ptr<Dataset> large_examples(std::int64_t size) {
  return make_dataset(size, {{"data", at::kInt, {1 << 20}}}, [](Row& row) {
    std::ranges::fill(row.span<int>(0), static_cast<int>(row.index()));
  });
}

void check_sums(const std::vector<at::Tensor>& sums, std::int64_t examples) {
  Indices found;
  for (const at::Tensor& batch : sums) {
    for (const std::int64_t sum : elements(batch.cpu())) found.push_back(sum);
  }
  Indices expected = up_to(examples);
  for (std::int64_t& sum : expected) sum <<= 20;
  CHECK(found == expected);
}

}  // namespace

TEST_CASE("a batch on the device is whole when it is read, and lasts while kernels are queued") {
  const c10::Device gpu = require_gpu();
  const int workers = GENERATE(0, 4);
  const int lag = GENERATE(0, 4);
  const bool has_own_stream = GENERATE(false, true);
  CAPTURE(workers, lag, has_own_stream);
  c10::OptionalStreamGuard stream;
  if (has_own_stream) stream.reset_stream(new_stream(gpu));

  const Loader loader(large_examples(400),
                      {.batch_size = 8, .workers = workers, .device = gpu.type()});
  std::vector<at::Tensor> sums;
  for (const Batch& batch : loader.epoch(0)) {
    REQUIRE(batch["data"].device() == gpu);
    if (lag > 0) hold_up_stream(gpu, lag);
    sums.push_back(batch["data"].sum(1));
  }
  check_sums(sums, 400);
}

TEST_CASE("a pinned batch is not reused while the user's copy of it is queued") {
  const c10::Device gpu = require_gpu();
  const Loader loader(large_examples(400), {.batch_size = 8, .workers = 4, .pin_memory = true});
  std::vector<at::Tensor> sums;
  for (const Batch& batch : loader.epoch(0)) {
    REQUIRE(batch["data"].is_pinned());
    hold_up_stream(gpu, 4);
    sums.push_back(batch["data"].to(gpu, at::kInt, /*non_blocking=*/true).sum(1));
  }
  check_sums(sums, 400);
}

TEST_CASE("every kind of field reaches the device as it is on the CPU") {
  const c10::Device gpu = require_gpu();
  const auto dataset =
      make_dataset(21,
                   {{.name = "picture", .shape = {3, 4, 5}, .channels_last = true},
                    {.name = "padded", .shape = {-1, 2}, .extent = Extent::padded, .padding = -1},
                    {.name = "ragged", .shape = {-1}, .extent = Extent::ragged}},
                   [](Row& row) {
                     if (row.index() == 7) throw std::runtime_error("a bad example");
                     row.resize(1, {row.index() % 4});
                     row.resize(2, {row.index() % 3});
                     for (const std::size_t field : {0, 1, 2}) {
                       for (float& x : row.span<float>(field)) x = row.random().uniform();
                     }
                   });
  // The second rank's last batch is empty.
  LoaderOptions options{.batch_size = 5,
                        .workers = 2,
                        .shard = {.rank = GENERATE(0, 1), .world_size = 2},
                        .on_error = OnError::skip,
                        .on_skip = [](const SkippedExample&) {}};
  const Loader on_cpu(dataset, options);
  options.device = gpu;
  const Loader on_gpu(dataset, options);

  const auto check_same = [&](const at::Tensor& moved, const at::Tensor& expected) {
    CHECK(moved.device() == gpu);
    CHECK(moved.cpu().equal(expected));
    if (expected.numel() > 0) CHECK(moved.strides() == expected.strides());
  };
  std::int64_t step = 0;
  for (const Batch& batch : on_gpu.epoch(0)) {
    const Batch expected = on_cpu.batch(0, step++);
    check_same(batch["picture"], expected["picture"]);
    check_same(batch["padded"], expected["padded"]);
    CHECK(batch.lengths("padded").equal(expected.lengths("padded")));
    for (std::int64_t row = 0; row < expected.size(); ++row) {
      check_same(batch.list("ragged").at(row), expected.list("ragged")[row]);
    }
  }
  CHECK(step == 3);
}

TEST_CASE("a batch outlives its loader, and an absent device is an error") {
  const c10::Device gpu = require_gpu();
  std::optional<Batch> kept;
  for (const Batch& batch :
       Loader(large_examples(400), {.batch_size = 8, .device = gpu}).epoch(0)) {
    kept = batch;
    break;
  }
  check_sums({(*kept)["data"].sum(1)}, 8);
  CHECK_ERROR(argument, "is absent", Loader(numbered(1), {.device = {gpu.type(), 100}}));
}
