#include <cmath>

#include "loader/examples.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

Loader inline_loader(std::int64_t size, Order order, LoaderOptions options = {}) {
  options.batch_size = 5000;
  options.order = order;
  options.workers = 0;
  return Loader(numbered(size), options);
}

// How many deviations Pearson's statistic is from what evenly spread counts would give.
double unevenness(const std::map<Indices, int>& counts, int outcomes) {
  double draws = 0;
  double squares = 0;
  for (const auto& [outcome, count] : counts) {
    draws += count;
    squares += 1.0 * count * count;
  }
  return std::abs(squares * outcomes / draws - draws - (outcomes - 1)) /
         std::sqrt(2 * outcomes - 2);
}

}  // namespace

// Stored positions rely on these values. They must never change.
TEST_CASE("the orders and random streams are pinned") {
  const auto first = [](std::int64_t size, LoaderOptions options) {
    options.batch_size = 6;
    options.seed = 7;
    return Loader(numbered(size), options).batch(3, 0);
  };
  CHECK(first(10, {.order = Order::shuffled}).indices() == Indices{3, 6, 5, 9, 2, 1});
  CHECK(first(10'000'000'000, {.order = Order::shuffled}).indices() ==
        Indices{4652944431, 6367571124, 9848106187, 8261721492, 5727508941, 3659287994});
  CHECK(first(1000, {.order = Order::with_replacement}).indices() ==
        Indices{151, 953, 876, 312, 156, 464});
  CHECK(first(6, {.order = Order::with_replacement, .weights = {1, 0, 2, 3, 0.5, 1}}).indices() ==
        Indices{2, 0, 3, 0, 3, 0});
  CHECK(first(100'001, {.order = Order::block_shuffled}).indices() ==
        Indices{31151, 12599, 7570, 49854, 78963, 73414});
  CHECK(elements((first(3, {})["noise"] * (1 << 24)).to(at::kLong)) ==
        Indices{14872155, 16253487, 5426415, 5383060, 13586990, 5479535});

  Random random(7);
  CHECK(random() == 0xe96d3fc2f01d1bb5);
  CHECK(random.integer(-5, 1000) == 820);
  CHECK(std::bit_cast<std::uint64_t>(random.uniform(-1, 3)) == 0x3fef623c9753bce4);
  CHECK(std::bit_cast<std::uint64_t>(random.normal()) == 0x3ff446aee7d77eaf);
}

TEST_CASE("a shuffle holds each example once, in a new order for each epoch and seed") {
  const Order order = GENERATE(Order::shuffled, Order::block_shuffled);
  const LoaderOptions options{.block_size = 16, .blocks_mixed = 20};
  for (const std::int64_t size : {0, 1, 2, 15, 16, 1023, 1024, 1025, 7919}) {
    CHECK(sorted(gather(inline_loader(size, order, options).epoch(1))) == up_to(size));
  }
  const Indices base = gather(inline_loader(100, order, {.seed = 5}).epoch(0));
  CHECK(base != gather(inline_loader(100, order, {.seed = 5}).epoch(1)));
  CHECK(base != gather(inline_loader(100, order, {.seed = 5 + (1ULL << 32)}).epoch(0)));
}

TEST_CASE("every order of a tiny dataset is equally likely") {
  const Loader loader = inline_loader(4, Order::shuffled);
  std::map<Indices, int> counts;
  for (int epoch = 0; epoch < 6000; ++epoch) ++counts[loader.batch(epoch, 0).indices()];
  CHECK(counts.size() == 24);
  CHECK(unevenness(counts, 24) < 4);
}

TEST_CASE("neighbours in a shuffle are unrelated") {
  const Indices order = gather(inline_loader(40'000, Order::shuffled).epoch(0));
  std::map<Indices, int> coarse;
  std::map<Indices, int> fine;
  for (std::size_t i = 0; i < order.size(); i += 2) {
    ++coarse[{order[i] / 2000, order[i + 1] / 2000}];
    ++fine[{order[i] % 20, order[i + 1] % 20}];
  }
  CHECK(unevenness(coarse, 400) < 4);
  CHECK(unevenness(fine, 400) < 4);
}

TEST_CASE("a block shuffle reads few blocks at a time") {
  const Indices order = gather(
      inline_loader(4096, Order::block_shuffled, {.block_size = 64, .blocks_mixed = 4}).epoch(0));
  for (std::size_t start = 0; start < order.size(); start += 256) {
    std::set<std::int64_t> blocks;
    for (std::size_t i = start; i < start + 256; ++i) blocks.insert(order[i] / 64);
    CHECK(blocks.size() == 4);
  }
}

TEST_CASE("weights set each example's chance") {
  std::vector<double> weights(8000);
  weights[10] = 1;
  weights[20] = 3;
  const Indices drawn =
      gather(inline_loader(8000, Order::with_replacement, {.weights = weights}).epoch(0));
  CHECK(std::ranges::count(drawn, 10) + std::ranges::count(drawn, 20) == 8000);
  CHECK(std::abs(std::ranges::count(drawn, 10) - 2000) < 160);
}

TEST_CASE("the distributions have the right range and moments") {
  constexpr int draws = 40'000;
  Random random(1);
  std::map<Indices, int> integers;
  double sum = 0;
  double squares = 0;
  int heads = 0;
  for (int i = 0; i < draws; ++i) {
    ++integers[{random.integer(-3, 4)}];
    const double x = random.normal(1, 2);
    sum += x;
    squares += (x - 1) * (x - 1);
    heads += random.bernoulli(0.25) ? 1 : 0;
  }
  CHECK(integers.begin()->first[0] == -3);
  CHECK(integers.rbegin()->first[0] == 3);
  CHECK(unevenness(integers, 7) < 4);
  CHECK(std::abs(sum / draws - 1) < 0.04);
  CHECK(std::abs(squares / draws - 4) < 0.12);
  CHECK(std::abs(heads - draws / 4) < 350);
  CHECK(random.uniform(2, 2) == 2);
  CHECK_ERROR(argument, "low < high", random.integer(1, 1));
  CHECK_ERROR(argument, "low <= high", random.uniform(1, 0));
}
