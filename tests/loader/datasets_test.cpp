#include <torch/data/datasets/base.h>
#include <torch/data/datasets/map.h>
#include <torch/data/transforms/stack.h>
#include <torch/data/transforms/tensor.h>

#include <hodcart/parallel_batch_loader.hpp>

#include "loader/examples.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

// Its `get` is not thread-safe, as libtorch allows.
class Scratchy : public torch::data::datasets::Dataset<Scratchy> {
 public:
  explicit Scratchy(std::size_t odd_one = -1) : odd_one_(odd_one) {}
  [[nodiscard]] std::optional<std::size_t> size() const override { return 40; }
  torch::data::Example<> get(std::size_t index) override {
    scratch_ = static_cast<std::int64_t>(index);
    std::this_thread::sleep_for(100us);
    return {at::ones({1, 1, index == odd_one_ ? 1 : 2}) * scratch_,
            at::ones({}, at::kLong) * scratch_};
  }

 private:
  std::size_t odd_one_;
  std::int64_t scratch_ = 0;
};

}  // namespace

TEST_CASE("a dataset is told of each example before it fills it, also under a subset and a split") {
  struct Forewarned : Dataset {
    [[nodiscard]] std::int64_t size() const override { return 300; }
    [[nodiscard]] std::vector<Field> fields() const override { return {{"told", at::kLong, {}}}; }
    void expect(std::int64_t index) const noexcept override { ++times_told[index]; }
    void fill(Row& row) const override { row.span<std::int64_t>(0)[0] = times_told[row.index()]; }
    mutable std::array<std::atomic<int>, 300> times_told{};
  };
  const auto whole = std::make_shared<Forewarned>();
  const auto part = split(subset(whole, {299, 7, 150, 0, 42, 43, 44, 45}), {0.25, 0.75}, 1)[1];
  const Loader loader(GENERATE(false, true) ? part : whole, {.batch_size = 50,
                                                             .order = Order::shuffled,
                                                             .workers = GENERATE(0, 2),
                                                             .prefetch_next_epoch = false});
  const Indices told = gather(loader.epoch(0), "told");
  CHECK(told == Indices(told.size(), 1));
  CHECK(std::accumulate(whole->times_told.begin(), whole->times_told.end(), 0) == std::ssize(told));
}

TEST_CASE("a tensor_dataset copies rows of any strides") {
  const at::Tensor table = at::arange(24.0).view({4, 6});
  const Dict tensors{{"plain", table},
                     {"sliced", table.slice(1, 1, 3)},
                     {"transposed", table.view({6, 4}).t()},
                     {"label", at::arange(8).slice(0, 0, 8, 2)}};
  const Batch batch =
      Loader(tensor_dataset(tensors), {.batch_size = 4, .order = Order::shuffled}).batch(0, 0);
  for (const auto& [name, tensor] : tensors) {
    CHECK(batch[name.as<std::string>()].equal(
        tensor.as<at::Tensor>().index_select(0, batch["label"].div(2, "floor"))));
  }
  CHECK_ERROR(R"("b" has 6 examples, but "a" has 4)",
              tensor_dataset({{"a", table}, {"b", table.t()}}));
  CHECK_ERROR("it is an integer", tensor_dataset({{"a", 1}}));
  CHECK_ERROR("no dimension", tensor_dataset({{"a", at::ones({})}}));
}

TEST_CASE("a subset picks examples, and a split shares them all out by its seed") {
  const auto read = [](auto dataset) {
    return gather(Loader(dataset, {.batch_size = 9}).epoch(0));
  };
  CHECK(read(subset(subset(numbered(10), {9, 4, 7}), {2, 0, 2})) == Indices{7, 9, 7});
  CHECK_ERROR("example 10 of a dataset of 10", subset(numbered(10), {10}));

  const auto parts = split(numbered(101), {0.7, 0.2, 0.1}, 3);
  Indices all;
  for (const auto& part : parts) std::ranges::copy(read(part), std::back_inserter(all));
  CHECK(sorted(all) == up_to(101));
  CHECK(parts[0]->size() == 71);
  CHECK(read(parts[2]) == read(split(numbered(101), {0.9, 0.1}, 3)[1]));
  CHECK(read(parts[2]) != read(split(numbered(101), {0.9, 0.1}, 4)[1]));
  CHECK_ERROR("add up to 1", split(numbered(10), {0.5, 0.4}));
  CHECK_ERROR("add up to 1", split(numbered(10), {}));
}

TEST_CASE("a torch::data dataset moves over in one line, with its transforms") {
  using namespace torch::data::transforms;
  const auto read = [](auto dataset) {
    return Loader(from_torch(dataset), {.batch_size = 40, .workers = 4}).batch(0, 0);
  };
  CHECK(elements(read(Scratchy())["target"]) == up_to(40));
  const at::Tensor plain = read(Scratchy())["data"];
  CHECK(plain.sizes() == at::IntArrayRef{40, 1, 1, 2});
  CHECK(read(Scratchy().map(Normalize<>(1, 2)))["data"].equal((plain - 1) / 2));
  CHECK(read(Scratchy().map(Stack<>()))["data"].equal(plain));
  CHECK_ERROR("example 5 failed: its data is float32 [1, 1, 1], but example 0's is",
              read(Scratchy(5)));
}

TEST_CASE("ParallelBatchLoader evaluates in order, across changes of batch size") {
  ParallelBatchLoader loader(numbered(50), numbered(10),
                             {.evaluation_batch_size = 4, .threads = GENERATE(0, 3)});
  CHECK_FALSE(loader.is_training());
  CHECK(loader.num_batches() == 3);
  const Batch held = loader.next();
  CHECK(loader.get_batch(2).indices() == Indices{8, 9});
  CHECK(loader.next().indices() == Indices{0, 1, 2, 3});
  loader.set_batch_size(5);
  CHECK(elements(loader.next()["index"]) == Indices{4, 5, 6, 7, 8});
  CHECK(loader.next().indices() == Indices{9});
  CHECK(loader.get_batch(1).indices() == Indices{5, 6, 7, 8, 9});
  CHECK(elements(held["index"]) == Indices{0, 1, 2, 3});
  CHECK_ERROR("no batch 2", loader.get_batch(2));
  CHECK_ERROR("at least 1", loader.set_batch_size(0));
  CHECK(loader.batch_size() == 5);
}

TEST_CASE("ParallelBatchLoader trains on fresh draws, in a mode of its own") {
  const auto draws = [](int threads) {
    ParallelBatchLoader loader(numbered(50), numbered(10),
                               {.training_batch_size = 20, .threads = threads, .seed = 1});
    const ParallelBatchLoader other(numbered(1), numbered(1), {.threads = 0});
    loader.training();
    CHECK_FALSE(other.is_training());
    CHECK(loader.num_examples() == 50);
    std::vector<Indices> seen{loader.next().indices(), loader.next().indices(),
                              loader.next().indices(), loader.next().indices(),
                              loader.get_batch(0).indices()};
    loader.evaluate();
    CHECK(loader.next().indices() == Indices{0});
    loader.training();
    seen.push_back(loader.next().indices());
    return seen;
  };
  const std::vector<Indices> seen = draws(0);
  CHECK(seen[2].size() == 10);
  CHECK(std::set(seen.begin(), seen.end()).size() == seen.size());
  CHECK(seen == draws(4));
}
