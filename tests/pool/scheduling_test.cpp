// Which job runs when.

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

TEST_CASE("no kind of job starves behind a stream of another") {
  testing::Gate gate;
  std::atomic<int> streamed = 0;
  std::vector<int> seen_at;
  const auto note = [&] { seen_at.push_back(streamed); };
  const auto stream = [&] { ++streamed; };
  const int kind = GENERATE(0, 1, 2);
  Pool pool(1);
  pool.submit([&] {
    gate.pass();
    pool.submit(note);
  });
  CHECK(eventually([&] { return gate.arrived() == 1; }));
  if (kind != 0) pool.worker(0).addjob(note);
  if (kind != 1) pool.addjob(note);
  if (kind != 2) pool.submit(note);
  for (int i = 0; i < 500; ++i) {
    kind == 0   ? pool.worker(0).addjob(stream)
    : kind == 1 ? pool.addjob(stream)
                : void(pool.submit(stream));
  }
  gate.open();
  pool.synchronize();
  REQUIRE(seen_at.size() == 3);
  CHECK(std::ranges::max(seen_at) <= 1);
}

TEST_CASE("background jobs give way to others") {
  testing::Gate gate;
  std::string ran;
  Pool pool(1);
  pool.submit([&] { gate.pass(); });
  CHECK(eventually([&] { return gate.arrived() == 1; }));
  pool.background().submit([&] { ran += 'b'; }).then([&] { ran += 'c'; });
  pool.submit([&] { ran += 's'; });
  gate.open();
  pool.synchronize();
  CHECK(ran == "sbc");
}

TEST_CASE("background jobs, their loops and their continuations leave one worker free") {
  const int workers = GENERATE(2, 4);
  testing::Gate gate;
  Pool pool(workers);
  const auto block = [&] { gate.pass(); };
  switch (GENERATE(0, 1, 2)) {
    case 0:
      for (int i = 0; i < 100; ++i) pool.background().submit(block);
      break;
    case 1:
      for (int i = 0; i < 100; ++i) pool.background().submit([] {}).then(block);
      break;
    default:
      pool.background().submit([&] { pool.parallel_for(0, 100, [&](auto, auto) { block(); }); });
  }
  CHECK(eventually([&] { return gate.arrived() == workers - 1; }));
  for (int i = 0; i < 100; ++i) REQUIRE(pool.submit([i] { return i; }).get() == i);
  CHECK(gate.arrived() == workers - 1);
  gate.open();
  pool.synchronize();
}

TEST_CASE("a pool that always has other work does not starve background jobs") {
  const int workers = GENERATE(1, 2);
  std::atomic<int> ended = 0;
  std::function<void()> keep_busy;
  Pool pool(workers);
  keep_busy = [&] {
    if (!this_stop_token().stop_requested() && ended < 1000) pool.submit(keep_busy);
  };
  for (int i = 0; i < 8 * workers; ++i) pool.submit(keep_busy);
  for (int i = 0; i < 1000; ++i) pool.background().submit([&] { ++ended; });
  CHECK(eventually([&] { return ended == 1000; }));
  ended = 1000;
  pool.synchronize();
}

TEST_CASE("two threads that add jobs at once lose none: each call works or throws") {
  std::atomic<int> accepted = 0;
  std::atomic<int> ran = 0;
  int called = 0;
  Pool pool(2);
  const auto add = [&] {
    for (int i = 0; i < 20'000; ++i) {
      testing::message_of([&] {
        pool.addjob([&] { ++ran; }, [&] { ++called; });
        ++accepted;
      });
    }
  };
  {
    const std::array threads{std::jthread(add), std::jthread(add)};
  }
  pool.synchronize();
  CHECK(ran == accepted);
  CHECK(called == accepted);
}
