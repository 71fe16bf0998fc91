#include "loader/examples.hpp"
#include "support/child.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

void fail_one_in_100(std::int64_t index) {
  if (index % 100 == 42) throw std::domain_error("unreadable");
}

}  // namespace

TEST_CASE("the loop throws at the bad example's batch, and the epoch can go on") {
  const Loader loader(numbered(2000, fail_one_in_100),
                      {.batch_size = 4, .workers = EACH_POOL_SIZE});
  int good = 0;
  Indices bad;
  SECTION("with the same iterator") {
    for (auto batch = loader.epoch(0).begin(); batch != std::default_sentinel; ++batch) {
      try {
        good += static_cast<int>(batch->size());
      } catch (const ExampleError& error) {
        bad.push_back(error.index());
        CHECK(good == error.index() - 2 - 4 * (std::ssize(bad) - 1));
      }
    }
  }
  SECTION("from the error's position") {
    for (Value position; good < 1920;) {
      try {
        for (const Batch& batch : loader.epoch(0, position)) good += static_cast<int>(batch.size());
      } catch (const ExampleError& error) {
        bad.push_back(error.index());
        position = error.position();
        check_contains(error.what(), std::to_string(error.index()) + " failed: unreadable");
        CHECK_THROWS_AS(std::rethrow_exception(error.cause()), std::domain_error);
      }
    }
  }
  CHECK(good == 1920);
  CHECK(bad.size() == 20);
}

TEST_CASE("a failed batch is not passed over in silence") {
  const Loader loader(numbered(50, fail_one_in_100), {.batch_size = 50});
  CHECK_ERROR(damaged, "example 42 failed", ++loader.epoch(0).begin());
}

TEST_CASE("skipping leaves out the same rows at any number of workers") {
  const auto reader = std::this_thread::get_id();
  Indices heard;
  const auto hear = [&](const SkippedExample& example) {
    CHECK(std::this_thread::get_id() == reader);
    CHECK(example.message == "unreadable");
    heard.push_back(example.index);
  };
  const Loader loader(numbered(300, fail_one_in_100), {.batch_size = GENERATE(1, 64, 300),
                                                       .workers = GENERATE(0, 1, 4),
                                                       .on_error = OnError::skip,
                                                       .on_skip = hear});
  const at::Tensor all = Loader(numbered(300), {.batch_size = 300}).batch(0, 0)["noise"];
  std::int64_t steps = 0;
  for (const Batch& batch : loader.epoch(0)) {
    REQUIRE(elements(batch["index"]) == batch.indices());
    REQUIRE(batch["noise"].equal(all.index_select(0, batch["index"])));
    ++steps;
  }
  CHECK(steps == loader.size());
  CHECK(heard == Indices{42, 142, 242});
  CHECK(loader.stats().examples == 297);
  CHECK(loader.stats().skipped == 3);
}

TEST_CASE("a skipped row does not lengthen a padded batch, and is printed by default") {
  const auto dataset = make_dataset(3, {{"x", at::kLong, {9}, Extent::padded}}, [](Row& row) {
    row.resize(0, row.index() == 1 ? 9 : 1);
    if (row.index() == 1) throw std::runtime_error("two\nlines");
    row.span<std::int64_t>(0)[0] = row.index();
  });
  const Loader loader(dataset, {.batch_size = 3, .on_error = OnError::skip});
  Indices rows;
  CHECK(stderr_of([&] { rows = elements(loader.batch(0, 0)["x"]); }) ==
        "hodcart: skipped example 1: two\\u000alines\n");
  CHECK(rows == Indices{0, 2});
}

TEST_CASE("past its budget, skipping throws") {
  const Loader loader(numbered(300, fail_one_in_100), {.batch_size = 8,
                                                       .on_error = OnError::skip,
                                                       .max_skipped = 2,
                                                       .on_skip = [](const SkippedExample&) {}});
  CHECK_ERROR(damaged, "example 242 failed: unreadable (that is more than max_skipped, 2)",
              gather(loader.epoch(0)));
}

TEST_CASE("bad options name the cause") {
  const auto with = [](const LoaderOptions& options) { return Loader(numbered(2), options); };
  const auto weighted = [&](std::vector<double> weights) {
    return with({.order = Order::with_replacement, .weights = std::move(weights)});
  };
  CHECK_ERROR(argument, "null", Loader(nullptr));
  CHECK_ERROR(argument, "not -1", Loader(numbered(-1)));
  CHECK_ERROR(argument, "batch_size must be at least 1", with({.batch_size = 0}));
  CHECK_ERROR(argument, "workers, not -2", with({.workers = -2}));
  CHECK_ERROR(argument, "rank 2 is outside its world", with({.shard = {2, 2}}));
  CHECK_ERROR(argument, "world_size", with({.shard = {0, 0}}));
  CHECK_ERROR(argument, "prefetch", with({.prefetch = -1}));
  CHECK_ERROR(argument, "block_size", with({.block_size = 0}));
  CHECK_ERROR(argument, "only to Order::with_replacement", with({.weights = {1, 1}}));
  CHECK_ERROR(argument, "3 weights, but the dataset has 2", weighted({1, 1, 1}));
  CHECK_ERROR(argument, "weight 1 is -1", weighted({1, -1}));
  CHECK_ERROR(argument, "weight 0 is nan", weighted({std::nan(""), 1}));
  CHECK_ERROR(argument, "sum above 0", weighted({0, 0}));
  CHECK_ERROR(argument, "negative", with({}).epoch(-1));
  CHECK_ERROR(argument, "no batch 2", with({}).batch(0, 2));
}

TEST_CASE("a position from elsewhere is refused") {
  const LoaderOptions options{.order = Order::with_replacement, .seed = 1, .weights = {1, 2}};
  const Loader loader(numbered(2), options);
  const auto changed = [&](const char* key, const Value& value) {
    Dict position = loader.batch(0, 0).position();
    position.set(key, value);
    return loader.epoch(0, position);
  };
  const auto from = [&](std::int64_t size, const LoaderOptions& others) {
    return loader.epoch(0, Loader(numbered(size), others).batch(0, 0).position());
  };
  CHECK_ERROR(changed, "dataset size is 3, but this one's is 2", changed("size", 3));
  CHECK_ERROR(argument, R"(seed is "2")", from(2, {.seed = 2}));
  CHECK_ERROR(argument, R"(order is "sequential")", from(2, {.seed = 1}));
  CHECK_ERROR(argument, "weights", from(2, {.order = options.order, .seed = 1, .weights = {2, 1}}));
  CHECK_ERROR(unsupported, "use a newer one", changed("version", 4));
  CHECK_ERROR(damaged, "cannot go on from 3", changed("next", 3));
  CHECK_ERROR(argument, R"(needs "epoch" as an integer)", changed("epoch", "0"));
  CHECK_ERROR(argument, "a Dict or none", loader.epoch(0, 5));
}
