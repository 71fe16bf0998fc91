#include <malloc.h>

#include <hodcart/pool.hpp>

#include "support/child.hpp"
#include "support/gate.hpp"
#include "support/testing.hpp"

using namespace hodcart;

namespace {

int fibonacci(Pool& pool, int n) {
  if (n < 2) return n;
  Future<int> first = pool.submit([&pool, n] { return fibonacci(pool, n - 1); });
  Future<int> second = pool.submit([&pool, n] { return fibonacci(pool, n - 2); });
  return second.get() + first.get();
}

}  // namespace

TEST_CASE("a future gives its result once, or the job's own exception") {
  const at::Tensor x = at::ones({4});
  bool called_back = false;
  Pool pool(EACH_POOL_SIZE);
  pool.addjob([] {}, [&] { called_back = true; });
  Future<double> sum =
      pool.submit(job([](at::Tensor t) { return testing::total(t.add_(1)); }, copy(x)));
  CHECK(sum.get() == 8);
  CHECK(testing::total(x) == 4);
  CHECK_ERROR(argument, "has no job", sum.get());
  CHECK_THROWS_AS(pool.submit([x] { throw std::out_of_range("mine"); }).get(), std::out_of_range);
  CHECK(x.use_count() == 1);
  CHECK_FALSE(called_back);
  CHECK_NOTHROW(pool.synchronize());
}

TEST_CASE("jobs may wait for the jobs that they submit") {
  Pool pool(EACH_POOL_SIZE);
  CHECK(pool.submit([&] { return fibonacci(pool, 15); }).get() == 610);
}

TEST_CASE("a nested wait runs the awaited job and no other") {
  std::vector<int> ran;
  Pool pool(1);
  pool.addjob([&] {
    pool.submit([&] { ran.push_back(3); });
    pool.submit([&] { ran.push_back(1); }).get();
    ran.push_back(2);
  });
  pool.synchronize();
  CHECK(ran == std::vector{1, 2, 3});
}

TEST_CASE("submit never blocks, from any thread, and synchronize waits for its jobs") {
  testing::Gate gate;
  std::atomic<int> ran = 0;
  const int workers = EACH_POOL_SIZE;
  Pool pool({.workers = workers, .capacity = 1});
  if (workers == 0) gate.open();
  {
    std::array<std::jthread, 4> threads;
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 1500; ++i) {
          pool.submit([&] {
            gate.pass();
            ++ran;
          });
        }
      });
    }
  }
  gate.open();
  pool.synchronize();
  CHECK(ran == 6000);
}

TEST_CASE("a submit that races with terminate either runs or throws") {
  const int workers = EACH_POOL_SIZE;
  for (int round = 0; round < 10; ++round) {
    std::atomic<int> accepted = 0;
    std::atomic<int> ran = 0;
    Pool pool(workers);
    std::jthread outsider([&] {
      testing::message_of([&] {
        for (;; ++accepted) pool.submit([&] { ++ran; });
      });
    });
    CHECK(testing::eventually([&] { return accepted > 0; }));
    pool.terminate();
    const int ran_by_then = ran;
    outsider.join();
    CHECK(ran_by_then == accepted);
  }
}

TEST_CASE("a future outlives its pool") {
  Future<int> late = Pool(EACH_POOL_SIZE).submit([] { return 7; });
  CHECK(late.ready());
  CHECK(late.get() == 7);
}

TEST_CASE("futures of any size outlive the threads that made them") {
  struct alignas(64) Aligned {
    int number;
  };
  struct SubmitsAtExit {
    ~SubmitsAtExit() {
      future = pool.submit([] { return -1; });
    }
    Pool& pool;
    Future<int>& future;
  };
  Pool pool(2);
  std::vector<Future<int>> futures;
  Future<int> last;
  std::thread([&] {
    thread_local const SubmitsAtExit at_exit{pool, last};
    for (int i = 0; i < 1000; i += 4) {
      futures.push_back(pool.submit([i] { return i; }));
      futures.push_back(pool.submit([all = std::array<int, 60>{i}] { return all[0] + 1; }));
      futures.push_back(pool.submit([all = std::array<int, 600>{i}] { return all[0] + 2; }));
      futures.push_back(pool.submit([one = Aligned{i}] {
        return reinterpret_cast<std::uintptr_t>(&one) % alignof(Aligned) == 0 ? one.number + 3 : -1;
      }));
      pool.submit([] {});
    }
  }).join();
  CHECK(last.get() == -1);
  for (int i = 0; i < 1000; ++i) REQUIRE(futures[i].get() == i);
}

TEST_CASE("map gives results in order, with a bounded look-ahead") {
  const int workers = EACH_POOL_SIZE;
  std::atomic<int> started = 0;
  Pool pool(workers);
  int expected = 0;
  for (const at::Tensor& zeros : pool.map(std::views::iota(0), [&](int n) {
         ++started;
         return at::zeros({n});
       })) {
    CHECK(zeros.numel() == expected);
    CHECK(started <= expected + std::max(2 * workers, 1));
    if (++expected == 100) break;
  }
  const int started_by_then = started;
  pool.synchronize();
  CHECK(started == started_by_then);
}

TEST_CASE("map throws at the element that failed") {
  Pool pool({.workers = EACH_POOL_SIZE, .handoff = EACH_HANDOFF});
  std::vector<int> seen;
  const auto read_all = [&] {
    const auto parse = [](const std::string& text) { return std::stoi(text); };
    for (const int number : pool.map(std::vector<std::string>{"1", "2", "x", "y"}, parse)) {
      seen.push_back(number);
    }
  };
  CHECK_THROWS_AS(read_all(), std::invalid_argument);
  CHECK(seen == std::vector{1, 2});
  CHECK_NOTHROW(pool.synchronize());
}

TEST_CASE("a job that a wait runs from inside another pool's job knows its own worker") {
  Pool pool(2);
  testing::Gate gate;
  pool.worker(0).addjob([&] { gate.pass(); });
  CHECK(testing::eventually([&] { return gate.arrived() == 1; }));
  const auto through_inline_pool = [&] {
    return Pool(0).submit([&] { return pool.submit(this_worker).get(); }).get();
  };
  CHECK(pool.submit(through_inline_pool).get() == 1);
  gate.open();
  pool.synchronize();
}

TEST_CASE("nested waits, and futures that are kept, hold no memory but their own") {
  if (testing::under_sanitizer) SKIP("a sanitizer has its own allocator");
  const auto held = [] { return static_cast<std::int64_t>(mallinfo2().uordblks); };
  Pool pool(1);
  const auto growth = [&] {
    const std::int64_t before = held();
    std::vector<Future<int>> kept;
    for (int i = 0; i < 100'000; ++i) {
      Future<int> child = pool.submit([i] { return i; });
      i % 2 == 0 ? child.wait() : child.cancel();
      if (i % 100 == 0) kept.push_back(std::move(child));
    }
    return held() - before;
  };
  CHECK(pool.submit(growth).get() < 1000 * 500);
}

TEST_CASE("a long chain of waits inside a job does not overflow the stack") {
  // ThreadSanitizer's own record of the stack is of a fixed size.
  const int length = testing::under_sanitizer ? 1500 : 30'000;
  Pool pool(GENERATE(1, 2));
  const auto chain = [&] {
    Future<int> last = pool.submit([] { return 0; });
    for (int i = 0; i < length; ++i) {
      last = pool.submit([before = std::move(last)]() mutable {
        volatile char ballast[testing::under_sanitizer ? 8000 : 200] = {1};
        return before.get() + ballast[0];
      });
    }
    return last.get();
  };
  CHECK(pool.submit(chain).get() == length);
}

TEST_CASE("a job that a wait runs cannot overwrite the WorkerLocal of the job that waits") {
  Pool pool(GENERATE(0, 1));
  const auto scratch = pool.local([](int) { return 0; });
  const auto other = pool.local([](int) { return 0; });
  const auto parent = [&](bool uses_it_first, const std::function<void()>& wait) {
    if (uses_it_first) *scratch = 1;
    wait();
    return *scratch;
  };
  const auto run = [&](bool uses_it_first, const std::function<void()>& wait) {
    return pool.submit([&] { return parent(uses_it_first, wait); }).get();
  };
  const auto child = [&] { pool.submit([&] { ++*scratch; }).get(); };
  CHECK_ERROR(argument, "same WorkerLocal", run(true, child));
  CHECK_ERROR(argument, "same WorkerLocal", run(true, [&] { pool.submit(child).get(); }));
  CHECK_ERROR(argument, "same WorkerLocal",
              run(true, [&] { pool.parallel_for(0, 1, [&](auto, auto) { ++*scratch; }); }));
  CHECK(run(true, [&] { pool.submit([&] { *other = 5; }).get(); }) == 1);
  CHECK(run(false, [&] { child(), child(); }) == 3);
}

TEST_CASE("the copy of a cyclic value dies with its job") {
  const at::Tensor x = at::ones({1});
  List cycle{x};
  cycle.push_back(cycle);
  Pool pool(EACH_POOL_SIZE);
  CHECK(pool.submit(job([](List own) { return own; }, cycle)).get().size() == 2);
  pool.synchronize();
  CHECK(x.use_count() == 2);
  cycle.clear();
}
