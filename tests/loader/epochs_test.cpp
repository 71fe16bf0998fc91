#include <sstream>

#include "loader/examples.hpp"
#include "support/gate.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

Loader on_rank(std::int64_t size, std::int64_t batch_size, Shard shard, int workers = 1) {
  return Loader(numbered(size), {.batch_size = batch_size,
                                 .order = Order::shuffled,
                                 .seed = 7,
                                 .workers = workers,
                                 .shard = shard});
}

}  // namespace

TEST_CASE("one seed gives the same bytes at any number of workers and any batch size") {
  const Order order =
      GENERATE(Order::sequential, Order::shuffled, Order::with_replacement, Order::block_shuffled);
  const Loader plain(numbered(301), {.batch_size = 301, .order = order, .seed = 3, .workers = 0});
  const Loader other(
      numbered(301),
      {.batch_size = GENERATE(1, 32), .order = order, .seed = 3, .workers = GENERATE(0, 1, 4, 16)});
  for (const int epoch : {0, 1, 1, 1, 5}) {
    CHECK(gather(other.epoch(epoch)) == gather(plain.epoch(epoch)));
    CHECK(gather<float>(other.epoch(epoch), "noise") == gather<float>(plain.epoch(epoch), "noise"));
  }
  std::int64_t index = 0;
  for (const Batch& batch : other.epoch(2)) REQUIRE(batch[1].equal(other.batch(2, index++)[1]));
  CHECK(index == other.size());
}

TEST_CASE("ranks take turns, in equally many steps, and repeat nothing") {
  const auto [size, world] = GENERATE(std::pair(8, 2), std::pair(10, 3), std::pair(1, 4));
  const Loader whole = on_rank(size, 64, {});
  const Indices order = gather(whole.epoch(0));
  const auto noise = gather<float>(whole.epoch(0), "noise");
  for (int rank = 0; rank < world; ++rank) {
    Indices share;
    std::vector<float> its_noise;
    for (int place = rank; place < size; place += world) {
      share.push_back(order[place]);
      its_noise.insert(its_noise.end(), {noise[2 * place], noise[2 * place + 1]});
    }
    const Loader loader = on_rank(size, 3, {rank, world});
    CHECK(gather(loader.epoch(0)) == share);
    CHECK(gather<float>(loader.epoch(0), "noise") == its_noise);
    CHECK(std::ranges::distance(loader.epoch(0).begin(), std::default_sentinel) ==
          (size + 3 * world - 1) / (3 * world));
    if (size > 1) CHECK(gather(loader.epoch(1)) != share);
  }
}

TEST_CASE("drop_last drops an incomplete step, and an empty dataset gives an empty epoch") {
  const Loader loader(numbered(11), {.batch_size = 2, .drop_last = true, .shard = {1, 2}});
  CHECK(loader.size() == 2);
  CHECK(gather(loader.epoch(0)) == Indices{1, 3, 5, 7});
  CHECK(Loader(numbered(3), {.batch_size = 4, .drop_last = true}).size() == 0);
  CHECK(gather(Loader(numbered(3), {.batch_size = INT64_MAX}).epoch(0)) == up_to(3));
  CHECK(gather(Loader(numbered(0), {.order = Order::with_replacement}).epoch(0)).empty());
  CHECK(on_rank(1, 2, {3, 4}).batch(0, 0)["noise"].sizes() == at::IntArrayRef{0, 2});
}

TEST_CASE("a position resumes the same remainder under any batch size, workers and ranks") {
  const Indices order = gather(on_rank(100, 7, {}).epoch(1));
  const Value position = on_rank(100, 4, {1, 2}).batch(1, 3).position();
  CHECK(position["version"].as<int>() == 1);
  CHECK(position["epoch"].as<int>() == 1);
  CHECK(position["next"].as<int>() == 32);
  const Indices rest(order.begin() + 32, order.end());
  CHECK(gather(on_rank(100, 5, {}, 4).epoch(1, position)) == rest);
  Indices from_ranks;
  for (int rank = 0; rank < 3; ++rank) {
    const Epoch epoch = on_rank(100, 5, {rank, 3}).epoch(1, position);
    CHECK(epoch.size() == 5);
    std::ranges::copy(gather(epoch), std::back_inserter(from_ranks));
  }
  CHECK(sorted(from_ranks) == sorted(rest));
  CHECK(gather(on_rank(100, 5, {}).epoch(0, position)).empty());
}

TEST_CASE("after a position at an epoch's end, the next epoch is whole") {
  const Loader loader = on_rank(10, 4, {});
  Value position;
  for (const Batch& batch : loader.epoch(0, position)) position = batch.position();
  CHECK(gather(loader.epoch(0, position)).empty());
  CHECK(sorted(gather(loader.epoch(1, position))) == up_to(10));
}

TEST_CASE("after a break the epoch is whole again, and threads and buffers stay flat") {
  const Loader loader(numbered(64), {.batch_size = 4, .workers = 2, .prefetch = 3});
  const Epoch epoch = loader.epoch(0);
  const auto threads = thread_count();
  std::set<const void*> buffers;
  for (int round = 0; round < 1000; ++round) {
    int left = 1 + round % 16;
    for (const Batch& batch : epoch) {
      buffers.insert(batch["noise"].const_data_ptr());
      if (--left == 0) break;
    }
  }
  CHECK(gather(epoch) == up_to(64));
  CHECK(buffers.size() <= 7);
  CHECK(thread_count() <= threads);
}

TEST_CASE("a batch that is held, viewed or saved by autograd is never overwritten") {
  const at::Tensor weight = at::ones({2}).requires_grad_();
  std::optional<Batch> held;
  at::Tensor view;
  at::Tensor loss;
  const auto noise_of = [](int index) { return on_rank(400, 4, {}).batch(0, index)["noise"]; };
  int step = 0;
  for (const Batch& batch : on_rank(400, 4, {}, EACH_POOL_SIZE).epoch(0)) {
    if (step == 0) held = batch;
    if (step == 1) view = batch["noise"][2];
    if (step == 2) loss = (batch["noise"] * weight).sum();
    if (step++ > 2) batch["noise"].zero_();
  }
  loss.backward();
  CHECK((*held)["noise"].equal(noise_of(0)));
  CHECK(view.equal(noise_of(1)[2]));
  CHECK(weight.grad().allclose(noise_of(2).sum(0)));
}

TEST_CASE("a deep prefetch is at most one batch short of its depth") {
  std::atomic<int> filled = 0;
  const auto pool = std::make_shared<Pool>(2);
  const Loader loader(make_dataset(40, {{"x", at::kLong, {}}},
                                   [&](Row& row) { row.span<std::int64_t>(0)[0] = ++filled; }),
                      {.pool = pool, .prefetch = 6, .prefetch_next_epoch = false});
  int read = 0;
  for ([[maybe_unused]] const Batch& batch : loader.epoch(0)) {
    ++read;
    pool->synchronize();
    CHECK(filled >= std::min(read + 5, 40));
    CHECK(filled <= read + 6);
  }
}

TEST_CASE("prefetching has its depth, and runs on into the next epoch") {
  std::atomic<int> fills = 0;
  const auto pool = std::make_shared<Pool>(2);
  const bool runs_on = GENERATE(true, false);
  const Loader loader(
      numbered(40, [&](std::int64_t) { ++fills; }),
      {.batch_size = 4, .pool = pool, .prefetch = 3, .prefetch_next_epoch = runs_on});
  int seen = 0;
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (const Batch& batch : loader.epoch(epoch)) {
      seen += static_cast<int>(batch.size());
      pool->synchronize();
      CHECK(fills == (runs_on ? seen + 12 : std::min(seen + 12, 40 * (epoch + 1))));
    }
  }
}

TEST_CASE("loaders share a pool without waiting for its other jobs or running their callbacks") {
  Gate gate;
  bool called_back = false;
  const auto pool = std::make_shared<Pool>(PoolOptions{.workers = 2, .handoff = EACH_HANDOFF});
  pool->addjob(share([&] { gate.pass(); }));
  pool->addjob([] {}, [&] { called_back = true; });
  const Loader outer(numbered(12), {.batch_size = 4, .pool = pool});
  const Loader inner(numbered(30), {.batch_size = 8, .pool = pool});
  for (const Batch& batch : outer.epoch(0)) {
    CHECK(batch.size() == 4);
    CHECK(gather(inner.epoch(0)) == up_to(30));
  }
  CHECK(pool->submit(share([&] { return gather(inner.epoch(1)); })).get() == up_to(30));
  CHECK_FALSE(called_back);
  gate.open();
  pool->terminate();
  CHECK_ERROR(argument, "terminated", gather(outer.epoch(7)));
}

TEST_CASE("fill runs with grad mode off, and batches are ordinary tensors in any mode") {
  std::atomic<bool> had_grad_mode = false;
  const Loader loader(
      numbered(8, [&](std::int64_t) { had_grad_mode = c10::GradMode::is_enabled(); }),
      {.workers = GENERATE(0, 2)});
  CHECK(gather(loader.epoch(0)).size() == 8);
  CHECK_FALSE(had_grad_mode);
  const c10::InferenceMode inference;
  CHECK_FALSE(loader.batch(0, 0)["noise"].is_inference());
}

TEST_CASE("stats count the examples, find the slow one and end in advice") {
  const auto sleep_on_1234 = [](std::int64_t index) {
    if (index == 1234) std::this_thread::sleep_for(300ms);
  };
  const Loader loader(numbered(2000, sleep_on_1234), {.batch_size = 100, .workers = 1});
  gather(loader.epoch(0));
  const LoaderStats stats = loader.stats();
  CHECK(stats.examples == 2000);
  CHECK(stats.seconds >= 0.29);
  CHECK(std::ranges::count(stats.slowest, 1234, &LoaderStats::SlowExample::index) == 1);
  const auto text = [](const LoaderStats& shown) { return (std::ostringstream() << shown).str(); };
  check_contains(text(stats), "1234 (");
  check_contains(text({.examples = 1, .waiting = 0.01}), "not your bottleneck");
  check_contains(text({.examples = 1, .waiting = 0.5, .busy = 0.1, .workers = 2}),
                 "raise prefetch");
}
