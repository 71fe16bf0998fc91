// What may happen to a dataset between loops, and between runs.

#include <hodcart/parallel_batch_loader.hpp>

#include "loader/examples.hpp"
#include "support/gate.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

struct Labels : Dataset {
  [[nodiscard]] std::int64_t size() const override { return std::ssize(labels); }
  [[nodiscard]] std::vector<Field> fields() const override { return {{"index", at::kLong, {}}}; }
  void fill(Row& row) const override {
    ++fills, row.span<std::int64_t>(0)[0] = labels.at(row.index());
  }
  [[nodiscard]] bool is_constant() const override { return says_constant; }

  Indices labels;
  bool says_constant = false;
  mutable std::atomic<int> fills = 0;
};

}  // namespace

TEST_CASE("between loops the dataset may be rewritten, grow and shrink") {
  const auto dataset = std::make_shared<Labels>();
  const Loader loader(GENERATE(false, true) ? concat({dataset}) : dataset,
                      {.batch_size = 8, .order = Order::shuffled, .workers = 2});
  Value position;
  int epoch = 0;
  for (const int size : {64, 64, 100, 10, 0, 30}) {
    dataset->labels = Indices(size, epoch);
    Indices seen;
    for (const Batch& batch : loader.epoch(epoch, position)) {
      std::ranges::copy(elements(batch[0]), std::back_inserter(seen));
      position = batch.position();
    }
    CHECK(seen == Indices(size, epoch++));
    CHECK(loader.size() == (size + 7) / 8);
  }
  CHECK(gather(loader.epoch(0, position)).empty());
}

TEST_CASE("no fill runs after a loop, unless the dataset says that it is constant") {
  const auto dataset = std::make_shared<Labels>();
  dataset->labels = up_to(40);
  dataset->says_constant = GENERATE(false, true);
  const auto pool = std::make_shared<Pool>(2);
  const Loader loader(subset(dataset, up_to(40)), {.batch_size = 4, .pool = pool, .prefetch = 2});
  gather(loader.epoch(0));
  pool->synchronize();
  CHECK(dataset->fills == (dataset->says_constant ? 48 : 40));
  CHECK(gather(loader.epoch(1)) == up_to(40));
}

TEST_CASE("a tensor's new values, and ParallelBatchLoader's, are in the very next epoch") {
  const at::Tensor labels = at::zeros({64}, at::kLong);
  const Loader loader(tensor_dataset({{"index", labels}}), {.batch_size = 8});
  const auto dataset = std::make_shared<Labels>();
  ParallelBatchLoader lua(dataset, dataset, {.evaluation_batch_size = 8});
  for (int epoch = 0; epoch < 20; ++epoch) {
    labels.fill_(epoch);
    REQUIRE(gather(loader.epoch(epoch)) == Indices(64, epoch));
    dataset->labels = Indices(16 + 8 * (epoch % 3), epoch);
    for (auto left = lua.num_batches(); left > 0; --left)
      REQUIRE(elements(lua.next()[0]) == Indices(8, epoch));
  }
}

TEST_CASE("a wrapper says so when its source has changed its size") {
  const auto dataset = std::make_shared<Labels>();
  dataset->labels = up_to(10);
  const Loader part(subset(dataset, {9}));
  const Loader mixed(mix({{dataset, 1}}));
  dataset->labels.pop_back();
  CHECK_ERROR(changed, "has shrunk to 9", part.epoch(0));
  CHECK_ERROR(changed, "call mix again", mixed.epoch(0));
}

TEST_CASE("an unfinished epoch refuses other data of the same size, and says how to go on") {
  const auto loader = [](Indices indices) {
    return Loader(subset(numbered(9), std::move(indices)));
  };
  Dict position = loader({1, 2, 3}).batch(0, 0).position();
  CHECK(gather(loader({1, 2, 3}).epoch(0, position)) == Indices{2, 3});
  CHECK_ERROR(changed, R"(erase the position's "dataset")", loader({2, 3, 4}).epoch(0, position));
  CHECK(gather(loader({2, 3, 4}).epoch(1, position)) == Indices{2, 3, 4});
  CHECK(gather(Loader(numbered(3)).epoch(0, position)) == Indices{1, 2});
  position.erase("dataset");
  CHECK(gather(loader({2, 3, 4}).epoch(0, position)) == Indices{3, 4});
}

TEST_CASE("a job that reads from a loader of its own pool helps with the batch") {
  constexpr int workers = 8;
  const auto pool = std::make_shared<Pool>(workers);
  for (int round = 0; round < 200; ++round) {
    Gate gate;
    const Loader loader(numbered(64, [&](std::int64_t) { gate.pass(); }),
                        {.batch_size = 64, .pool = pool});
    Future<std::int64_t> size = pool->submit([&] { return loader.batch(0, 0).size(); });
    const bool all_came = eventually([&] { return gate.arrived() == workers; });
    gate.open();
    REQUIRE((size.get() == 64 && all_came));
  }
}

TEST_CASE("when cheap rows turn slow, all workers share them, and a break waits for one each") {
  Gate gate;
  std::atomic<int> slow_rows = 0;
  const Loader loader(numbered(256,
                               [&](std::int64_t) {
                                 if (slow_rows.load() < 0) return;
                                 const int nth = ++slow_rows;
                                 if (nth <= 2)
                                   return std::this_thread::sleep_for(nth == 1 ? 20ms : 2ms);
                                 gate.pass();
                               }),
                      {.batch_size = 256, .workers = 3});
  slow_rows = -1;
  for (int epoch = 0; epoch < 30; ++epoch) gather(loader.epoch(epoch));
  slow_rows = 0;
  std::jthread opener;
  {
    const auto first = loader.epoch(0).begin();
    CHECK(eventually([&] { return gate.arrived() == 3; }));
    opener = std::jthread([&, reader = gettid()] { wait_until_blocked(reader), gate.open(); });
  }
  CHECK(slow_rows == 5);
}
