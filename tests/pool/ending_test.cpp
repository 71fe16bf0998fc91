// A pool that is destroyed, from wherever and whenever.

#include <hodcart/channel.hpp>
#include <hodcart/pool.hpp>

#include "support/child.hpp"
#include "support/gate.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using testing::check_contains;
using testing::eventually;

TEST_CASE("the destructor finishes jobs, and prints the failures and the callbacks that it drops") {
  const at::Tensor x = at::ones({1});
  const int workers = EACH_POOL_SIZE;
  std::atomic<int> ran = 0;
  const int line = __LINE__ + 3;
  const std::string printed = testing::stderr_of([&] {
    Pool pool(workers);
    for (int i = 0; i < 50; ++i) pool.addjob([&, x] { return ++ran, x; }, [&, x] { ran += 1000; });
    pool.addjob([] { throw std::logic_error("boom"); });
  });
  CHECK(ran == 50);
  CHECK(x.use_count() == 1);
  check_contains(printed, "failed: boom");
  check_contains(printed, "dropped 50 callbacks added at " __FILE__ ":" + std::to_string(line));
  CHECK(testing::stderr_of([&] { Pool(workers).addjob([] {}); }).empty());
}

TEST_CASE("while an exception unwinds, queued jobs are asked to stop, and run") {
  std::atomic<int> stopped = 0;
  const auto count = [&] { stopped += this_stop_token().stop_requested() ? 1 : 0; };
  const Channel<int> silent(1);
  Future<int> last;
  const std::string printed = testing::stderr_of([&] {
    try {
      Pool pool(1);
      pool.addjob([&] { silent.receive(); });
      for (int i = 0; i < 100; ++i) pool.addjob(count);
      last = pool.background().submit(count).then([&] {
        std::atomic<int> covered = 0;
        pool.parallel_for(0, 10, [&](auto begin, auto end) { covered += end - begin; });
        return covered.load();
      });
      throw std::logic_error("leaving");
    } catch (const std::logic_error&) {
      CHECK(stopped >= 100);
    }
  });
  CHECK(last.get() == 10);
  CHECK(printed.empty());
}

TEST_CASE("a job may hold the last reference to its pool, whether it runs or is cancelled") {
  Pool(1).terminate();
  const auto threads = testing::thread_count();
  testing::Gate gate;
  auto pool = std::make_shared<Pool>(1);
  Pool& raw = *pool;
  const Future<void> first = pool->submit([&gate] { gate.pass(); });
  CHECK(eventually([&] { return gate.arrived() == 1; }));
  const Future<void> job = pool->submit([pool] {});
  pool.reset();
  if (GENERATE(false, true)) raw.cancel();
  gate.open();
  first.wait();
  job.wait();
  CHECK(eventually([&] { return testing::thread_count() <= threads; }));
}

TEST_CASE("a callback may destroy its pool, which finishes the jobs first") {
  const int call = GENERATE(0, 1, 2, 3);
  auto pool = std::make_unique<Pool>(PoolOptions{.workers = EACH_POOL_SIZE, .capacity = 10});
  std::atomic<int> ran = 0;
  int ran_by_then = 0;
  const auto destroy = [&, text = std::string(100, 'x')] {
    pool.reset();
    ran_by_then += text.back() == 'x' ? ran.load() : 0;
  };
  for (int i = 0; i < 10; ++i) pool->addjob([&] { ++ran; }, destroy);
  const std::string printed = testing::stderr_of([&] {
    if (call == 0) pool->dojob();
    if (call == 1) pool->synchronize();
    if (call == 2) pool->terminate();
    if (call == 3) CHECK_ERROR(argument, "destroyed the pool", pool->addjob([] {}));
  });
  CHECK(ran_by_then == 10);
  check_contains(printed, "dropped 9 callbacks");
}

TEST_CASE("the owner may destroy a pool as soon as it sees the effect of another thread's call") {
  const int call = GENERATE(0, 1, 2);
  for (int round = 0; round < 100; ++round) {
    std::atomic<bool> has_run = false;
    testing::Gate gate;
    auto pool = std::make_unique<Pool>(1);
    Pool& raw = *pool;
    if (call == 2) {
      pool->submit([&] {
        const std::stop_callback on_stop(this_stop_token(), [&] { has_run = true; });
        gate.pass();
      });
      REQUIRE(eventually([&] { return gate.arrived() == 1; }));
    }
    const std::jthread other([&] {
      const auto run = [&] { has_run = true; };
      call == 0 ? void(raw.submit(run)) : call == 1 ? raw.addjob(run) : raw.cancel();
    });
    while (!has_run) std::this_thread::yield();
    gate.open();
    pool.reset();
  }
}
