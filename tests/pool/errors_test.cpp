#include <sys/resource.h>

#include <fstream>
#include <hodcart/pool.hpp>

#include "support/child.hpp"
#include "support/gate.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace std::chrono_literals;
using testing::check_contains;
using testing::eventually;
using testing::message_of;

namespace {

void boom() { throw std::logic_error("boom"); }

}  // namespace

TEST_CASE("a failed job skips its callback, harms no other, and says where it was added") {
  const at::Tensor x = at::ones({1});
  int ended = 0;
  Pool pool({.workers = EACH_POOL_SIZE, .capacity = 2});
  const int line = __LINE__ + 1;
  pool.worker(0).addjob([x] { boom(); }, [&] { ended += 1000; });  // One worker's ends keep order.
  CHECK(eventually([&] { return pool.haserror(); }));
  for (int i = 0; i < 20; ++i) pool.addjob([] {}, [&] { ++ended; });
  pool.worker(0).addjob([] {}, [] { throw 5; });  // NOLINT(misc-throw-by-value-catch-by-reference)
  try {
    pool.synchronize();
    FAIL("synchronize did not throw");
  } catch (const JobError& error) {
    check_contains(error.what(), "errors_test.cpp:" + std::to_string(line) + " failed: boom");
    REQUIRE(error.failures().size() == 2);
    CHECK_THROWS_AS(std::rethrow_exception(error.failures()[0].exception), std::logic_error);
    CHECK_THROWS_AS(std::rethrow_exception(error.failures()[1].exception), int);
    CHECK(static_cast<int>(error.failures()[1].where.line()) == line + 3);
  }
  CHECK(ended == 20);
  CHECK(x.use_count() == 1);
  CHECK_FALSE(pool.haserror());
  CHECK(pool.submit([] { return 1; }).get() == 1);
}

TEST_CASE("dojob and terminate finish their work and then throw") {
  int ended = 0;
  Pool pool(EACH_POOL_SIZE);
  pool.addjob(boom);
  CHECK_THROWS_AS(pool.dojob(), JobError);
  pool.submit(boom);
  pool.addjob([] {}, [&] { pool.addjob([&] { pool.submit([] {}); }, [&] { ++ended; }); });
  CHECK_THROWS_AS(pool.terminate(), JobError);
  CHECK(ended == 1);
  CHECK_FALSE(pool.isrunning());
  CHECK_NOTHROW(pool.terminate());
  CHECK_ERROR(argument, "terminated", pool.addjob([] {}));
  CHECK_ERROR(argument, "terminated", pool.submit([] {}));
  CHECK_ERROR(argument, "terminated", pool.broadcast([] {}));
}

TEST_CASE("driver calls throw instead of hanging or nesting") {
  Pool pool(EACH_POOL_SIZE);
  const std::vector<std::function<void()>> waits{[&] { pool.dojob(); }, [&] { pool.synchronize(); },
                                                 [&] { pool.terminate(); }};
  std::vector<std::function<void()>> calls = waits;
  calls.emplace_back([&] { pool.addjob([] {}); });
  calls.emplace_back([&] { pool.broadcast([] {}); });
  calls.emplace_back([&] { (void)pool.local([](int) { return 0; }); });
  for (const auto& call : calls)
    CHECK_ERROR(argument, "the pool's own jobs", pool.submit(call).get());
  for (const auto& wait : waits) {
    pool.addjob([] {}, wait);
    CHECK_ERROR(argument, "never nest", pool.synchronize());
  }
  pool.addjob(
      [] {}, [&] { std::jthread([&] { CHECK_ERROR(argument, "another thread", pool.dojob()); }); });
  pool.synchronize();
}

TEST_CASE("bad options and a failing init name the cause and leak no thread") {
  Pool(1).terminate();  // A sanitizer starts a thread of its own along with the first.
  const auto threads = testing::thread_count();
  CHECK_ERROR(argument, "not -1", Pool(-1));
  CHECK_ERROR(argument, "capacity", Pool({.capacity = -1}));
  CHECK_ERROR(argument, "intra_op_threads", Pool({.intra_op_threads = 0}));
  CHECK_ERROR(argument, "exit_timeout", Pool({.exit_timeout = 0s}));
  CHECK_ERROR(argument, "no worker 2", Pool(2).worker(2));
  CHECK_ERROR(argument, "no worker -1", Pool(2).worker(-1));
  const int workers = EACH_POOL_SIZE;
  CHECK_ERROR(argument, "boom",
              Pool({.workers = workers, .init = [](int id) { id == 0 ? boom() : void(); }}));
  CHECK(eventually([&] { return testing::thread_count() <= threads; }));
}

TEST_CASE("a thread that cannot be started is an error, and the others are joined") {
  if (testing::under_sanitizer) SKIP("sanitizers cannot live under a limit on address space");
  CHECK(testing::holds_in_child([] {
    Pool(1)
        .terminate();  // In a child, the first worker may make libtorch start threads of its own.
    const std::ptrdiff_t threads = testing::thread_count();
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlim_t bytes = pages * getpagesize() + (200 << 20);
    const rlimit limit{bytes, bytes};
    setrlimit(RLIMIT_AS, &limit);
    return message_of([] { Pool({.workers = 2000, .capacity = 2}); }).starts_with("cannot start") &&
           eventually([&] { return testing::thread_count() <= threads; });
  }));
}

TEST_CASE("a forked child can neither use nor be hung by an inherited pool") {
  testing::Gate gate;
  auto pool = std::make_unique<Pool>(2);
  Future<void> running = pool->submit([&] { gate.pass(); });
  Future<void> gathered = pool->submit([&] { gate.pass(); });
  CHECK(eventually([&] { return gate.arrived() == 2; }));
  CHECK(testing::holds_in_child([&] {
    const auto names_fork = [](auto action) {
      return message_of(action).find("before a fork") != std::string::npos;
    };
    std::vector<Future<void>> own_and_inherited;
    own_and_inherited.push_back(Pool(0).submit([] {}));
    own_and_inherited.push_back(std::move(gathered));
    const bool refused = names_fork([&] { (void)when_all(std::move(own_and_inherited)); }) &&
                         names_fork([&] { pool->addjob([] {}); }) &&
                         names_fork([&] { pool->synchronize(); }) &&
                         names_fork([&] { running.get(); });
    pool.reset();
    return refused && (testing::under_sanitizer || Pool(2).submit([] { return true; }).get());
  }));
  gate.open();
  running.get();
}
