#include <hodcart/parallel_batch_loader.hpp>

#include "loader/examples.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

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
  CHECK(std::ranges::count(told, 0) == 0);
  CHECK(std::ranges::count_if(whole->times_told, [](const auto& times) { return times > 0; }) ==
        std::ssize(told));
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
  CHECK_ERROR(argument, R"("b" has 6 examples, but "a" has 4)",
              tensor_dataset({{"a", table}, {"b", table.t()}}));
  CHECK_ERROR(argument, "it is an integer", tensor_dataset({{"a", 1}}));
  CHECK_ERROR(argument, "no dimension", tensor_dataset({{"a", at::ones({})}}));
}

TEST_CASE("a subset picks examples, and a split shares them all out by its seed") {
  const auto read = [](auto dataset) {
    return gather(Loader(dataset, {.batch_size = 9}).epoch(0));
  };
  CHECK(read(subset(subset(numbered(10), {9, 4, 7}), {2, 0, 2})) == Indices{7, 9, 7});
  CHECK_ERROR(argument, "example 10 of a dataset of 10", subset(numbered(10), {10}));

  const auto parts = split(numbered(101), {0.7, 0.2, 0.1}, 3);
  Indices all;
  for (const auto& part : parts) std::ranges::copy(read(part), std::back_inserter(all));
  CHECK(sorted(all) == up_to(101));
  CHECK(parts[0]->size() == 71);
  CHECK(read(parts[2]) == read(split(numbered(101), {0.9, 0.1}, 3)[1]));
  CHECK(read(parts[2]) != read(split(numbered(101), {0.9, 0.1}, 4)[1]));
  CHECK_ERROR(argument, "add up to 1", split(numbered(10), {0.5, 0.4}));
  CHECK_ERROR(argument, "add up to 1", split(numbered(10), {}));
}

TEST_CASE("split_indices gives the parts of split, or keeps strata or groups") {
  const std::vector fractions{0.7, 0.2, 0.1};
  const std::uint64_t seed = GENERATE(1, 2, 3);
  CHECK(split_indices(101, fractions, {.seed = seed})[1] ==
        gather(Loader(split(numbered(101), fractions, seed)[1]).epoch(0)));

  Indices keys(1000);
  Random random(seed);
  for (std::int64_t& key : keys) key = random.integer(0, 20) * random.integer(-5, 5);
  const auto count = [&](const Indices& part, std::int64_t key) {
    return static_cast<double>(std::ranges::count(part, key, [&](auto i) { return keys[i]; }));
  };
  const auto strata = split_indices(1000, fractions, {.seed = seed, .strata = keys});
  const auto groups = split_indices(1000, fractions, {.seed = seed, .groups = keys});
  Indices all_strata;
  Indices all_groups;
  for (std::size_t part = 0; part < 3; ++part) {
    CHECK(std::abs(static_cast<double>(strata[part].size()) - 1000 * fractions[part]) <= 2);
    CHECK_FALSE(groups[part].empty());
    for (const std::int64_t key : std::set(keys.begin(), keys.end())) {
      const auto whole = static_cast<double>(std::ranges::count(keys, key));
      REQUIRE(std::abs(count(strata[part], key) - whole * fractions[part]) < 1.001);
      REQUIRE((count(groups[part], key) == 0 || count(groups[part], key) == whole));
    }
    std::ranges::copy(strata[part], std::back_inserter(all_strata));
    std::ranges::copy(groups[part], std::back_inserter(all_groups));
  }
  CHECK(sorted(all_strata) == up_to(1000));
  CHECK(sorted(all_groups) == up_to(1000));
  CHECK_ERROR(argument, "2 strata, but 3 examples", split_indices(3, {1}, {.strata = {1, 2}}));
  CHECK_ERROR(argument, "1 groups into 2 parts", split_indices(2, {0.5, 0.5}, {.groups = {1, 1}}));
}

TEST_CASE("a tensor_dataset copies windows, columns and broadcasts, of every width") {
  const at::Tensor series = at::arange(60).view({20, 3}).to(
      GENERATE(at::kByte, at::kHalf, at::kLong, at::kComplexDouble));
  for (const at::Tensor& tensor :
       {series.unfold(0, 4, 2), series.t().contiguous().t(), series.conj(),
        series.unsqueeze(1).expand({20, 2, 3}), series.view({5, 2, 2, 3}).permute({0, 3, 2, 1})}) {
    const auto dataset = tensor_dataset({{"x", tensor}});
    CHECK(Loader(dataset, {.batch_size = 20}).batch(0, 0)["x"].equal(tensor));
    CHECK(example(*dataset, 3)["x"].as<at::Tensor>().equal(tensor[3]));
  }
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
  CHECK_ERROR(argument, "no batch 2", loader.get_batch(2));
  CHECK_ERROR(argument, "at least 1", loader.set_batch_size(0));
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

TEST_CASE("options take plain numbers and braces") {
  const LoaderOptions by_place{.workers = 2, .shard = {1, 2}};
  const LoaderOptions by_name{.shard = {.rank = 1, .world_size = 2}};
  CHECK(gather(Loader(numbered(4), by_place).epoch(0)) == Indices{1, 3});
  CHECK(gather(Loader(numbered(4), by_name).epoch(0)) == Indices{1, 3});
}
