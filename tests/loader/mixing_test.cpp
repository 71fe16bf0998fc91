// How well `streamed` and a mix shuffle by default, and what their positions record of it.

#include <set>

#include "loader/blocked.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

/// It says that each of its blocks of 16 examples takes that many MiB.
std::shared_ptr<Blocked> blocks_of(std::size_t count, std::int64_t mebibytes,
                                   std::optional<std::int64_t> cache_bytes = {}) {
  return std::make_shared<Blocked>(Indices(count, 16), cache_bytes, mebibytes << 16);
}

std::string recorded(const std::shared_ptr<const Dataset>& dataset, Order order, const char* key) {
  return Loader(dataset, {.order = order, .workers = 0})
      .batch(0, 0)
      .position()[key]
      .as<std::string>();
}

}  // namespace

TEST_CASE("sorted data that fits is shuffled whole, on any number of ranks") {
  const auto blocked = std::make_shared<Blocked>(Indices(100, 500));
  const std::shared_ptr<Dataset> dataset =
      GENERATE_REF(std::shared_ptr<Dataset>(blocked), numbered(50'000), mix({{blocked}}));
  const Order order = dataset->changes_with_epoch() ? Order::shuffled : Order::streamed;
  const int world = GENERATE(1, 16);
  const Loader loader(dataset, {.batch_size = 128, .order = order, .shard = {world - 1, world}});
  std::set<std::int64_t> classes;
  for (const std::int64_t index : elements(loader.batch(0, 1)["index"]))
    classes.insert(index / 500);
  CHECK(classes.size() > 60);  // A perfect shuffle gives 72, give or take 3.
}

TEST_CASE("the default lanes are the most that fit in 512 MiB, and a mix's sources share those") {
  CHECK(recorded(blocks_of(512, 1), Order::streamed, "order") == "streamed whole");
  CHECK(recorded(blocks_of(513, 1), Order::streamed, "order") == "streamed in 256 lanes");
  CHECK(recorded(blocks_of(513, 3), Order::streamed, "order") == "streamed in 64 lanes");
  CHECK(recorded(blocks_of(40, 30), Order::streamed, "order") == "streamed in 16 lanes");
  CHECK(recorded(blocks_of(500, 1, 100 << 20), Order::streamed, "order") == "streamed in 32 lanes");

  const auto lanes_of = [](const std::vector<MixSource>& sources) {
    return recorded(mix(sources), Order::shuffled, "lanes");
  };
  CHECK(lanes_of({{blocks_of(600, 1)}, {blocks_of(600, 1)}}) == "128 128");
  CHECK(lanes_of({{blocks_of(450, 1)}, {blocks_of(50, 1)}}) == "0 0");
  CHECK(lanes_of({{blocks_of(600, 1)}, {blocks_of(50, 1)}, {blocks_of(600, 1)}}) == "64 0 64");
  const auto halves = split(blocks_of(500, 1), {0.5, 0.5});
  CHECK(lanes_of({{halves[0]}, {halves[1]}}) == "0 0");
}

TEST_CASE("a position keeps its lanes where the default has become another") {
  const bool is_mix = GENERATE(false, true);
  const auto loader = [&](std::int64_t mebibytes) {
    const std::shared_ptr<Dataset> blocked = blocks_of(200, mebibytes);
    const std::shared_ptr<Dataset> blend = mix({{blocked}});
    return Loader(is_mix ? blend : blocked,
                  {.batch_size = 100, .order = is_mix ? Order::shuffled : Order::streamed});
  };
  const Indices whole = gather(loader(4).epoch(0));
  REQUIRE(gather(loader(1).epoch(0)) != whole);
  const Value position = loader(4).batch(0, 0).position();
  CHECK(gather(loader(1).epoch(0, position)) == Indices(whole.begin() + 100, whole.end()));
  CHECK(gather(loader(1).epoch(1, position)) == gather(loader(is_mix ? 4 : 1).epoch(1)));
}

TEST_CASE("a mix follows the loader's seed, also behind wrappers and in its lengths") {
  const auto length = [](std::int64_t index) { return 1 + index % 20; };
  const auto documents = with_lengths(
      make_dataset(300, {{"index", at::kLong}, {"tokens", at::kLong, {-1}, Extent::padded}},
                   [=](Row& row) {
                     row.span<std::int64_t>(0)[0] = row.index();
                     row.resize(1, length(row.index()));
                     (void)row.span<std::int64_t>(1);
                   }),
      length);
  const std::shared_ptr<Dataset> blend = mix({{documents}});
  const std::vector<std::shared_ptr<Dataset>> ways{blend, std::make_shared<DatasetWrapper>(blend),
                                                   concat({blend})};
  const std::shared_ptr<Dataset>& dataset = ways.at(GENERATE(0, 1, 2));
  const auto order_of = [&](std::uint64_t seed) {
    return gather(Loader(dataset, {.batch_size = 7, .seed = seed}).epoch(1));
  };
  CHECK(order_of(1) == order_of(1));
  CHECK(order_of(1) != order_of(2));
  CHECK(sorted(order_of(2)) == up_to(300));
  for (const Batch& batch : Loader(dataset, {.seed = 5, .max_tokens = 60}).epoch(0)) {
    REQUIRE(batch["tokens"].numel() <= 60);
  }
}

// Stored positions rely on these values. They must never change.
TEST_CASE("the orders that follow the data and the loader's seed are pinned") {
  const auto blocked = std::make_shared<Blocked>(Indices{300, 7, 1000});
  const auto first = [](const std::shared_ptr<Dataset>& dataset, Order order) {
    return elements(
        Loader(dataset, {.batch_size = 4, .order = order, .seed = 7}).batch(3, 0)["index"]);
  };
  CHECK(first(blocked, Order::streamed) == first(blocked, Order::shuffled));
  CHECK(first(mix({{blocked}}, {.seed = 2}), Order::shuffled) == Indices{50, 400, 915, 1010});
}
