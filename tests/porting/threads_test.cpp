// What the suites of Lua's threads and tds check.

#include <hodcart/channel.hpp>
#include <hodcart/pool.hpp>
#include <mutex>

#include "support/testing.hpp"

using namespace hodcart;

TEST_CASE("plain jobs see what init set up, and end in callbacks") {
  int done = 0;
  Pool pool(4);
  const auto message =
      pool.local([](int worker) { return "hello from " + std::to_string(worker); });
  for (int i = 0; i < 10; ++i) {
    pool.addjob([message] { return std::tuple(*message, this_worker()); },
                [&](const std::string& text, int worker) {
                  done += text == "hello from " + std::to_string(worker);
                });
  }
  pool.synchronize();
  CHECK(done == 10);
}

TEST_CASE("acceptsjob and dojob make a pull iterator") {
  std::optional<int> result;
  int asked = 0;
  Pool pool({.workers = EACH_POOL_SIZE, .capacity = 4});
  const auto next = [&] {
    for (; asked < 100 && pool.acceptsjob(); ++asked)
      pool.addjob([asked] { return asked; }, [&](int n) { result = n; });
    result.reset();
    pool.dojob();
    return result;
  };
  std::set<int> seen;
  while (next()) CHECK(seen.insert(*result).second);
  CHECK(seen.size() == 100);
}

TEST_CASE("jobs for one worker run there, mixed with jobs for any") {
  int right = 0;
  Pool pool(4);
  for (int i = 0; i < 40; ++i) {
    pool.worker(i % 4).addjob(this_worker, [&, i](int worker) { right += worker == i % 4; });
    pool.addjob(this_worker, [&](int worker) { right += worker >= 0 && worker < 4; });
  }
  pool.synchronize();
  CHECK(right == 80);
}

TEST_CASE("1,000 locked adds") {
  const at::Tensor x = at::zeros({1000});
  std::mutex mutex;
  Pool pool(4);
  for (int i = 0; i < 1000; ++i) {
    pool.addjob([&mutex, x] {
      const std::lock_guard lock(mutex);
      x.add_(1);
    });
  }
  pool.synchronize();
  CHECK(x.eq(1000).all().item<bool>());
}

TEST_CASE("10 times 100,000 atomic increments") {
  const AtomicCounter counter;
  Pool pool(10);
  pool.broadcast(job(
      [](const AtomicCounter& shared) {
        for (int i = 0; i < 100'000; ++i) shared.inc();
      },
      counter));
  CHECK(counter.get() == 1'000'000);
}

TEST_CASE("an error comes with its origin") {
  Pool pool(4);
  const std::string origin = "threads_test.cpp:" + std::to_string(__LINE__ + 1);
  pool.addjob([] { at::ones({2}).add_(at::ones({3})); });
  CHECK_ERROR(argument, origin + " failed: The size of tensor a", pool.synchronize());
}

TEST_CASE("1,000 pools in a row") {
  Pool(1).terminate();
  const auto threads = testing::thread_count();
  int done = 0;
  for (int i = 0; i < 1000; ++i) {
    Pool pool(2);
    pool.addjob([] {}, [&] { ++done; });
    if (i % 2 == 0) pool.terminate();
  }
  CHECK(done == 500);
  CHECK(testing::eventually([&] { return testing::thread_count() <= threads; }));
}

TEST_CASE("a queue carries jobs to a thread of one's own, and their results back") {
  using Call = std::function<std::string()>;
  const Channel<Call> calls(4);
  const Channel<std::string> results(4);
  const std::jthread thread([calls, results] {
    while (const auto call = calls.receive()) results.send((*call)());
    results.close();
  });
  const std::jthread feeder([calls] {
    for (int i = 0; i < 100; ++i) calls.send([i] { return std::to_string(i); });
    calls.close();
  });
  int next = 0;
  while (const auto result = results.receive()) CHECK(*result == std::to_string(next++));
  CHECK(next == 100);
}

TEST_CASE("a queue lives while any holder does, and shares or copies its tensors") {
  const Handoff mode = EACH_HANDOFF;
  const at::Tensor x = at::zeros({10});
  Pool pool(4);
  {
    const Channel<at::Tensor> queue(2, mode);
    const auto lock = std::make_shared<std::mutex>();
    for (int i = 0; i < 4; ++i) {
      pool.addjob([queue, lock] {
        while (const auto tensor = queue.receive()) {
          const std::lock_guard guard(*lock);
          tensor->add_(1);
        }
      });
    }
    for (int i = 0; i < 100; ++i) queue.send(x);
    queue.close();
  }
  pool.synchronize();
  CHECK(testing::total(x) == (mode == Handoff::share ? 1000 : 0));
  CHECK(x.use_count() == 1);
}
