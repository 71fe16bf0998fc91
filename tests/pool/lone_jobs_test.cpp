// A job that is added while no other is pending takes its own way to a worker and back.

#include <hodcart/pool.hpp>

#include "support/gate.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace std::chrono_literals;
using testing::eventually;

TEST_CASE("each worker's callbacks come in the order that it ran their jobs") {
  const int workers = GENERATE(1, 3);
  std::vector<int> ran(workers);
  std::vector<int> seen(workers);
  int out_of_order = 0;
  const auto run = [&] { return std::pair(this_worker(), ran[this_worker()]++); };
  const auto see = [&](int worker, int place) { out_of_order += place == seen[worker]++ ? 0 : 1; };
  Pool pool(workers);
  for (int round = 0; round < 6000; ++round) {
    pool.addjob(run, see);
    if (round % 3 == 0) pool.worker(round / 3 % workers).addjob(run, see);
    if (round % 5 < 2) pool.addjob(run, see);
    if (round % 2 == 0) pool.synchronize();
    while (pool.dojob()) continue;
  }
  CHECK(out_of_order == 0);
  CHECK(seen == ran);
}

TEST_CASE("a sole worker starts jobs in the order that they were added") {
  int next = 0;
  int out_of_order = 0;
  Pool pool(1);
  for (int i = 0; i < 30'000; ++i) {
    pool.addjob([&, i] { out_of_order += i == next++ ? 0 : 1; });
    if (i % 3 == 2) pool.synchronize();
  }
  CHECK(out_of_order == 0);
}

TEST_CASE("a lone job starts though the worker that ran the last has turned to a long one") {
  Pool pool(2);
  for (int round = 0; round < 100; ++round) {
    testing::Gate gate;
    // Meanwhile the other worker falls asleep.
    for (const auto until = std::chrono::steady_clock::now() + 300us;
         std::chrono::steady_clock::now() < until;) {
      pool.addjob([] {});
      pool.dojob();
    }
    for (int pause = round / 2 % 10; pause > 0; --pause) std::this_thread::yield();
    pool.submit([&] { gate.pass(); });
    if (round % 2 == 0) CHECK(eventually([&] { return gate.arrived() == 1; }));
    std::atomic<bool> has_run = false;
    pool.addjob([&] { has_run = true; });
    CHECK(eventually([&] { return has_run.load(); }));
    gate.open();
    pool.synchronize();
  }
}

TEST_CASE("cancel drops a lone job that has not started") {
  const at::Tensor x = at::zeros({1});
  testing::Gate gate;
  int ended = 0;
  Pool pool(1);
  pool.submit([&] { gate.pass(); });
  CHECK(eventually([&] { return gate.arrived() == 1; }));
  for (int round = 0; round < 2; ++round) {
    pool.addjob([x] { x.add_(1); }, [&] { ++ended; });
    pool.cancel();
    CHECK(x.use_count() == 1);
    CHECK(pool.dojob());
  }
  pool.addjob([x] { x.add_(10); }, [&] { ended += 10; });
  gate.open();
  pool.synchronize();
  CHECK(ended == 10);
  CHECK(testing::total(x) == 10);
  CHECK(pool.stats().cancelled == 2);
}

TEST_CASE("a lone job's callback may add the next, whose captures do not overwrite its own") {
  Pool pool(EACH_POOL_SIZE);
  int sum = 0;
  const std::function<void(int)> add = [&](int left) {
    pool.addjob([] {},
                [&, text = std::string(40, static_cast<char>(left))] {
                  if (text.front() > 1) add(text.front() - 1);
                  sum += text.back();
                });
  };
  add(100);
  pool.synchronize();
  CHECK(sum == 5050);
}
