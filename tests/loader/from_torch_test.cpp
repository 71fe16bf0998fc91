#include <ATen/ops/rand.h>
#include <torch/data/datasets/base.h>
#include <torch/data/datasets/map.h>
#include <torch/data/transforms/lambda.h>
#include <torch/data/transforms/stack.h>
#include <torch/data/transforms/tensor.h>

#include "loader/examples.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

/// Its `get` is not thread-safe, as libtorch allows.
template <class Get, class Result = std::invoke_result_t<Get&, std::int64_t>>
struct Getter : torch::data::datasets::Dataset<Getter<Get, Result>, Result> {
  explicit Getter(Get function) : get_one(std::move(function)) {}
  [[nodiscard]] std::optional<std::size_t> size() const override { return 40; }
  Result get(std::size_t index) override { return get_one(static_cast<std::int64_t>(index)); }
  Get get_one;
};

auto scratchy(std::int64_t odd_one = -1) {
  return Getter([odd_one, scratch = std::int64_t{0}](std::int64_t index) mutable {
    scratch = index;
    std::this_thread::sleep_for(100us);
    return torch::data::Example<>{at::ones({1, 1, index == odd_one ? 1 : 2}) * scratch,
                                  at::ones({}, at::kLong) * scratch};
  });
}

struct Weighted {
  at::Tensor data;
  int target;
  double weight;
};

}  // namespace

TEST_CASE("a torch::data dataset moves over in one line, with its transforms") {
  using namespace torch::data::transforms;
  const auto read = [](auto dataset) {
    return Loader(from_torch(dataset), {.batch_size = 40}).batch(0, 0);
  };
  CHECK(gather(Loader(from_torch(scratchy()), {.batch_size = 3, .workers = 4}).epoch(0),
               "target") == up_to(40));
  const at::Tensor plain = read(scratchy())["data"];
  CHECK(plain.sizes() == at::IntArrayRef{40, 1, 1, 2});
  CHECK(read(scratchy().map(Normalize<>(1, 2)))["data"].equal((plain - 1) / 2));
  CHECK(read(scratchy().map(Stack<>()))["data"].equal(plain));
  const BatchLambda<std::vector<torch::data::Example<>>> relative(
      [](std::vector<torch::data::Example<>> all) {
        for (torch::data::Example<>& example : all) example.data -= all.back().data;
        return all;
      });
  CHECK(read(scratchy().map(relative).map(Stack<>()))["data"].equal(plain - 39));
  CHECK_ERROR(argument, "example 5 failed: its data is float32 [1, 1, 1], but example 0's is",
              read(scratchy(5)));

  const Loader skipping(subset(from_torch(scratchy(5)), {4, 5, 6}),
                        {.batch_size = 3, .on_error = OnError::skip, .on_skip = [](auto&) {}});
  CHECK(gather(skipping.epoch(0), "target") == Indices{4, 6});
  CHECK(gather(Loader(concat({from_torch(scratchy())}), {.batch_size = 7}).epoch(0), "target") ==
        up_to(40));
}

TEST_CASE("by default, generators give what they give in libtorch's own loader") {
  const auto reader = std::this_thread::get_id();
  const auto shared = std::make_shared<Random>(1);
  Getter noisy([reader, shared, own = Random(2)](std::int64_t) mutable {
    if (std::this_thread::get_id() != reader) throw std::logic_error("on another thread");
    return torch::data::Example<>{at::rand({}) + own.uniform() + shared->uniform(), at::zeros({})};
  });
  at::manual_seed(3);
  const auto drawn = gather<float>(Loader(from_torch(noisy), {.batch_size = 8}).epoch(0), "data");
  at::manual_seed(3);
  CHECK(from_torch(noisy)->fields().size() == 2);
  *shared = Random(1);
  for (std::size_t i = 0; i < 40; ++i) REQUIRE(noisy.get(i).data.item<float>() == drawn[i]);
}

TEST_CASE("a view of a member is copied in time, and no member is dropped") {
  const Getter frames([buffer = std::vector<std::int64_t>(5000)](std::int64_t index) mutable {
    std::ranges::fill(buffer, index);
    return torch::data::Example<at::Tensor, int>{at::from_blob(buffer.data(), {5000}, at::kLong),
                                                 static_cast<int>(index)};
  });
  for (const Batch& batch :
       Loader(from_torch(frames), {.batch_size = GENERATE(1, 4), .workers = 4}).epoch(0)) {
    REQUIRE(batch["data"].eq(batch["target"].unsqueeze(1)).all().item<bool>());
  }
  const Getter weighted(
      [](std::int64_t index) { return Weighted{at::ones({2}), static_cast<int>(index), 0.5}; });
  const Batch batch = Loader(from_torch(weighted), {.batch_size = 2}).batch(0, 1);
  CHECK(elements(batch["target"]) == Indices{2, 3});
  CHECK(total(batch["2"]) == 1);
}
