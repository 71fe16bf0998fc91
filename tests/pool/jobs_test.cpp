#include <hodcart/pool.hpp>
#include <numeric>

#include "support/gate.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace std::chrono_literals;
using testing::eventually;

TEST_CASE("jobs change the caller's tensors only in a sharing pool") {
  const Handoff mode = EACH_HANDOFF;
  const at::Tensor x = at::zeros({40, 3});
  const at::Tensor forced = at::zeros({40, 3});
  const auto driver = std::this_thread::get_id();
  int done = 0;
  Pool pool({.workers = EACH_POOL_SIZE, .handoff = mode});
  const auto add = [](at::Tensor a, at::Tensor b, int row) {
    a[row].add_(1);
    b[row].add_(1);
    return std::pair(row, a);
  };
  for (int i = 0; i < 40; ++i) {
    pool.addjob(job(add, x, share(forced), i), [&, i](int row, const at::Tensor& result) {
      CHECK(std::this_thread::get_id() == driver);
      CHECK(row == i);
      CHECK(result.is_same(x) == (mode == Handoff::share));
      ++done;
    });
  }
  pool.synchronize();
  CHECK(done == 40);
  CHECK(testing::total(x) == (mode == Handoff::share ? 120 : 0));
  CHECK(testing::total(forced) == 120);
  CHECK(x.use_count() == 1);
  CHECK(forced.use_count() == 1);
}

TEST_CASE("captures are written when the job is added, and released before its end is seen") {
  const at::Tensor x = at::ones({1});
  List list{1};
  Pool pool(EACH_POOL_SIZE);
  pool.addjob(job([x](const List& seen, const at::Tensor&) { return seen.size(); }, list, x),
              [&](std::size_t size) {
                CHECK(size == 1);
                CHECK(x.use_count() == 1);
              });
  list.push_back(2);
  CHECK(pool.dojob());
  CHECK_FALSE(pool.dojob());
}

TEST_CASE("move-only, large and over-aligned closures work") {
  struct alignas(64) Wide {
    std::array<int, 100> numbers{};
  };
  Wide wide;
  wide.numbers.back() = 4;
  int sum = 0;
  Pool pool(EACH_POOL_SIZE);
  pool.addjob(
      [held = std::make_unique<int>(1)]() mutable { return std::move(held); },
      [&, two = std::make_unique<int>(2)](std::unique_ptr<int> one) { sum += *one + *two; });
  pool.addjob([wide] { return reinterpret_cast<std::uintptr_t>(&wide) % 64 + wide.numbers.back(); },
              [&](std::uintptr_t four) { sum += static_cast<int>(four); });
  pool.addjob(job([](std::vector<int>& own) { return own.emplace_back(8); }, std::vector<int>()),
              [&](int eight) { sum += eight; });
  pool.synchronize();
  CHECK(sum == 15);
}

TEST_CASE("a copying pool refuses a capturing lambda, unless it is shared on purpose") {
  const at::Tensor x = at::zeros({1});
  Pool pool({.workers = EACH_POOL_SIZE, .handoff = Handoff::copy});
  CHECK_ERROR(argument, "hodcart::job(", pool.addjob([x] { x.add_(1); }));
  CHECK_ERROR(argument, "hodcart::job(", pool.submit(job([x](int) {}, 1)));
  pool.addjob(share([x] { x.add_(1); }));
  pool.addjob([] {});
  pool.synchronize();
  CHECK(testing::total(x) == 1);
  CHECK(x.use_count() == 1);
}

TEST_CASE("one worker's jobs and callbacks keep their order, also past the capacity") {
  const int workers = EACH_POOL_SIZE;
  const int last = std::max(workers - 1, 0);
  std::vector<int> ran;
  std::vector<int> ended;
  Pool pool({.workers = workers, .capacity = 4});
  pool.addjob([] {},
              [&] {
                for (int i = 0; i < 3000; ++i) {
                  pool.worker(last).addjob(
                      [&, i] { return ran.emplace_back(this_worker() == last ? i : -1); },
                      [&](int seen) { ended.push_back(seen); });
                }
                CHECK(ended.empty());
              });
  pool.synchronize();
  std::vector<int> expected(3000);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(ran == expected);
  CHECK(ended == expected);
}

TEST_CASE("a full addjob runs callbacks until there is room") {
  int ended = 0;
  Pool pool({.workers = EACH_POOL_SIZE, .capacity = 3});
  for (int added = 1; added <= 2000; ++added) {
    pool.addjob([] {}, [&] { ++ended; });
    REQUIRE(added - ended <= 3);
  }
  while (pool.hasjob()) {
    const int before = ended;
    CHECK(pool.dojob());
    CHECK(ended == before + 1);
    CHECK(pool.acceptsjob());
  }
  CHECK(ended == 2000);
}

TEST_CASE("one end makes room, though the other jobs go on") {
  testing::Gate gate;
  Pool pool({.workers = 8, .capacity = 8});
  for (int i = 0; i < 7; ++i) pool.addjob([&] { gate.pass(); });
  pool.addjob([] { std::this_thread::sleep_for(20ms); });
  CHECK_FALSE(pool.acceptsjob());
  pool.addjob([&] { gate.open(); });
  pool.synchronize();
  CHECK(gate.arrived() == 7);
}

TEST_CASE("jobs start with no further call, on as many sleeping workers as they need") {
  const int workers = GENERATE(1, 2, 4, 16);
  Pool pool(workers);
  for (int round = 0; round < 60; ++round) {
    testing::Gate gate;
    // The pauses straddle the moment at which workers stop spinning.
    const auto until = std::chrono::steady_clock::now() + round * 2us;
    while (std::chrono::steady_clock::now() < until) std::this_thread::yield();
    if (round % 3 == 0) pool.worker(round % workers).addjob([] {});
    for (int i = 0; i < workers; ++i) {
      round % 2 == 0 ? pool.addjob([&] { gate.pass(); }) : (void)pool.submit([&] { gate.pass(); });
    }
    CHECK(eventually([&] { return gate.arrived() == workers; }));
    gate.open();
    pool.synchronize();
  }
}

TEST_CASE("init, broadcast and local reach each worker") {
  const int workers = EACH_POOL_SIZE;
  std::vector<int> ids(std::max(workers, 1));
  std::iota(ids.begin(), ids.end(), 0);
  std::vector<int> started(ids.size(), -1);
  Pool pool({.workers = workers, .handoff = EACH_HANDOFF, .init = [&](int worker) {
               started[worker] = this_worker();
             }});
  CHECK(started == ids);
  CHECK(pool.broadcast([] { return this_worker(); }) == ids);
  CHECK(this_worker() == -1);

  const auto counts = pool.local([](int worker) { return std::atomic<int>(1000 * worker); });
  for (int i = 0; i < 100; ++i) pool.addjob(job([](const auto& own) { ++*own; }, counts));
  pool.synchronize();
  int jobs = 0;
  for (const int id : ids) jobs += counts.at(id) - 1000 * id;
  CHECK(jobs == 100);
  CHECK_ERROR(argument, "at(worker)", *counts);
  CHECK_ERROR(argument, "the pool that made it", Pool(1).submit([counts] { ++*counts; }).get());
}

TEST_CASE("each dojob sees one end, with or without a callback, and the stats have counted it") {
  Pool pool({.workers = GENERATE(0, 1, 3), .capacity = GENERATE(1, 8)});
  int callbacks = 0;
  int miscounts = 0;
  for (int job = 1; job <= 4000; ++job) {
    job % 2 == 0 ? pool.addjob([] {}, [&] { ++callbacks; }) : pool.addjob([] {});
    const bool is_right = pool.dojob() && !pool.hasjob() && pool.stats().jobs == job;
    miscounts += is_right && callbacks == job / 2 ? 0 : 1;
  }
  CHECK(miscounts == 0);
}

TEST_CASE("dojob takes the workers' ends in turn") {
  Pool pool(2);
  std::vector<int> order;
  for (const int worker : {0, 0, 0, 1, 1, 1}) {
    pool.worker(worker).addjob(this_worker, [&](int index) { order.push_back(index); });
  }
  pool.broadcast([] {});  // It comes after those jobs, and runs no callbacks.
  while (pool.dojob()) continue;
  CHECK(order.size() == 6);
  CHECK(std::ranges::adjacent_find(order) == order.end());
}
