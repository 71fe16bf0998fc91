// Timeouts, continuations, waits for several futures, and loops.

#include <hodcart/pool.hpp>

#include "support/child.hpp"
#include "support/gate.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace std::chrono_literals;
using testing::eventually;

namespace {

int one() { return 1; }
int plus_one(int n) { return n + 1; }
int failing() { throw std::out_of_range("mine"); }

}  // namespace

TEST_CASE("wait_for times out, and never runs the job") {
  Pool pool(1);
  const auto parent = [&] {
    Future<int> child = pool.submit(one);
    return std::array{child.wait_for(-1s), child.wait_for(0s), child.wait_for(2ms),
                      child.get() == 1};
  };
  Future<std::array<bool, 4>> future = pool.submit(parent);
  CHECK(future.wait_for(std::chrono::hours::max()));
  CHECK(future.wait_for(0.5s));
  CHECK(future.get() == std::array{false, false, false, true});
}

TEST_CASE("a continuation is a job that gets the result, in the pool's mode") {
  const Handoff mode = EACH_HANDOFF;
  const at::Tensor x = at::zeros({1});
  Pool pool({.workers = EACH_POOL_SIZE, .handoff = mode});
  Future<int> first = pool.submit(one);
  Future<int> second = std::move(first).then(plus_one);
  CHECK_FALSE(first.valid());  // NOLINT(bugprone-use-after-move)
  CHECK(second.get() == 2);
  CHECK(pool.submit([] {}).then(this_worker).get() >= 0);
  CHECK(pool.submit([] { return share(std::make_unique<int>(3)); })
            .then([](std::unique_ptr<int> n) { return *n; })
            .get() == 3);
  CHECK(pool.submit([] {}).then(share([held = x] { return held; })).get().is_same(x) ==
        (mode == Handoff::share));
  if (mode == Handoff::copy)
    CHECK_ERROR(argument, "capturing lambda", pool.submit([] {}).then([x] {}));
  const c10::NoGradGuard no_grad;
  CHECK_FALSE(pool.submit([] {}).then(c10::GradMode::is_enabled).get());
}

TEST_CASE("a failure passes through continuations, and is reported once") {
  bool ran = false;
  const auto skipped = [&](int n) { return ran = true, n; };
  Pool pool(EACH_POOL_SIZE);
  CHECK_THROWS_AS(pool.submit(failing).then(skipped).then(skipped).get(), std::out_of_range);
  CHECK_NOTHROW(pool.synchronize());
  pool.submit(failing).then(skipped);
  CHECK_ERROR(argument, ":" + std::to_string(__LINE__ - 1) + " failed: mine", pool.synchronize());
  CHECK_FALSE(ran);
}

TEST_CASE("a waiting continuation holds no worker, and a job's wait runs a whole chain") {
  const int length = 30'000;
  Pool pool(EACH_POOL_SIZE);
  const auto chain = [&] {
    Future<int> last = pool.submit(one);
    for (int i = 1; i < length; ++i) last = std::move(last).then(plus_one);
    return last.get();
  };
  CHECK(chain() == length);
  CHECK(pool.submit(chain).get() == length);
}

TEST_CASE("cancelling a continuation cancels what it consumed, however long the chain") {
  testing::Gate gate;
  std::atomic<int> ran = 0;
  const bool cancels_pool = GENERATE(false, true);
  Pool pool(1);
  std::vector<Future<void>> sources;
  sources.push_back(pool.submit([&] {
    const std::stop_callback on_stop(this_stop_token(), [&] { gate.open(); });
    gate.pass();
  }));
  sources.push_back(pool.submit([&] { ++ran; }));
  Future<void> last = when_all(std::move(sources));
  for (int i = 0; i < 30'000; ++i) last = std::move(last).then([&] { ++ran; });
  CHECK(eventually([&] { return gate.arrived() == 1; }));
  cancels_pool ? pool.cancel() : last.cancel();
  CHECK_THROWS_AS(last.get(), JobCancelled);
  CHECK_NOTHROW(pool.synchronize());
  CHECK(ran == 0);
}

TEST_CASE("a job that a cancel stops leaves its worker none of the others to start") {
  testing::Gate gate;
  std::atomic<bool> is_past_them = false;
  int ran = 0;
  std::optional<std::stop_callback<std::function<void()>>> on_stop;
  Pool pool(1);
  std::vector<Future<void>> sources;
  sources.push_back(pool.submit([&] {
    on_stop.emplace(this_stop_token(), [&] {
      gate.open();
      eventually([&] { return is_past_them.load(); });
    });
    gate.pass();
  }));
  sources.push_back(pool.submit([&] { ++ran; }));
  pool.submit([&] { is_past_them = true; });
  Future<void> all = when_all(std::move(sources));
  CHECK(eventually([&] { return gate.arrived() == 1; }));
  all.cancel();
  pool.synchronize();
  CHECK(ran == 0);
}

TEST_CASE("a continuation whose pool has ended is cancelled, and never in silence") {
  Pool pool(EACH_POOL_SIZE);
  Future<int> before = pool.submit(one);
  Future<int> chained = pool.submit(one).then(plus_one).then(plus_one);
  pool.terminate();
  CHECK(chained.get() == 3);
  CHECK_THROWS_AS(std::move(before).then(plus_one).get(), JobCancelled);
  Future<int> orphan = Pool(1).submit(one);
  testing::check_contains(testing::stderr_of([&] { std::move(orphan).then(plus_one); }),
                          "pool had ended");
}

TEST_CASE("wait_any gives a future that is ready, and passes over those that were read") {
  testing::Gate gate;
  Pool pool(3);
  const auto race = [&] {
    std::vector<Future<int>> futures;
    futures.push_back(pool.submit([&] { return gate.pass(), 0; }));
    eventually([&] { return gate.arrived() == 1; });
    futures.push_back(pool.submit(one));
    const int first = futures[wait_any(futures)].get();
    gate.open();
    const int second = futures[wait_any(futures)].get();
    return std::tuple(first, second, testing::message_of([&] { wait_any(futures); }));
  };
  const auto [first, second, message] = GENERATE(false, true) ? race() : pool.submit(race).get();
  CHECK(first == 1);
  CHECK(second == 0);
  testing::check_contains(message, "at least one Future");
}

TEST_CASE("wait_any and when_all work inside the job of a sole worker") {
  Pool pool(1);
  const auto parent = [&] {
    std::vector<Future<int>> futures(3);
    for (Future<int>& future : futures) future = pool.submit(one).then(plus_one);
    const bool is_ready = futures[wait_any(futures)].ready();
    return std::pair(is_ready, when_all(std::move(futures)).get());
  };
  CHECK(pool.submit(parent).get() == std::pair(true, std::vector{2, 2, 2}));
}

TEST_CASE("when_all keeps the order, across pools, and loses no failure") {
  Pool pool(EACH_POOL_SIZE);
  Pool other(2);
  std::vector<Future<int>> futures(100);
  for (int i = 0; i < 100; ++i) futures[i] = (i % 2 == 0 ? pool : other).submit([i] { return i; });
  const auto is_in_order = [](const std::vector<int>& all) {
    return std::ranges::equal(all, std::views::iota(0, 100));
  };
  Future<bool> ordered = when_all(std::move(futures)).then(is_in_order);
  CHECK(ordered.get());
  CHECK(when_all(std::vector<Future<int>>())
            .then([](std::vector<int> none) { return none.empty(); })
            .get());
  CHECK_ERROR(argument, "has no job", when_all(std::vector<Future<int>>(1)));

  std::vector<Future<int>> mixed;
  for (int (*const work)() : {one, failing, failing}) mixed.push_back(pool.submit(work));
  CHECK_THROWS_AS(when_all(std::move(mixed)).get(), std::out_of_range);
  CHECK_ERROR(argument, "mine", pool.synchronize());
}

TEST_CASE("parallel_for covers its range once, from a thread or a job, in jobs") {
  const std::int64_t size = GENERATE(0, 1, 3, 100'000);
  const std::int64_t begin =
      GENERATE(std::int64_t{-5}, std::numeric_limits<std::int64_t>::max() - 100'000);
  Pool pool({.workers = EACH_POOL_SIZE, .handoff = Handoff::copy});
  const auto counts = pool.local([](int) { return std::int64_t{0}; });
  std::vector<int> visits(size);
  const auto loop = [&] {
    pool.parallel_for(begin, begin + size, [&](std::int64_t first, std::int64_t last) {
      *counts += last - first;
      for (std::int64_t i = first; i < last; ++i) ++visits[i - begin];
    });
  };
  loop();
  pool.submit(share(loop)).get();
  CHECK(std::ranges::count(visits, 2) == size);
  std::int64_t counted = 0;
  for (int worker = 0; worker < counts.size(); ++worker) counted += counts.at(worker);
  CHECK(counted == 2 * size);
}

TEST_CASE("parallel_for nests, and does not wait for a worker that is busy elsewhere") {
  testing::Gate gate;
  std::atomic<std::int64_t> cells = 0;
  Pool pool(GENERATE(2, 4));
  pool.submit([&] { gate.pass(); });
  pool.parallel_for(0, 20, [&](std::int64_t first, std::int64_t last) {
    pool.parallel_for(0, 50 * (last - first), [&](auto begin, auto end) { cells += end - begin; });
  });
  CHECK(cells == 1000);
  gate.open();
}

TEST_CASE("a job that calls parallel_for works in it, however soon the other workers come") {
  const bool is_background = GENERATE(false, true);
  CAPTURE(is_background);
  constexpr int workers = 8;
  const int allowed = is_background ? workers - 1 : workers;
  Pool pool(workers);
  for (int round = 0; round < 300; ++round) {
    testing::Gate gate;
    const auto loop = [&] { pool.parallel_for(0, 100, [&](auto, auto) { gate.pass(); }); };
    Future<void> ended = is_background ? pool.background().submit(loop) : pool.submit(loop);
    const bool all_came = eventually([&] { return gate.arrived() == allowed; });
    gate.open();
    ended.get();
    REQUIRE(all_came);
  }
}

TEST_CASE("parallel_for throws for a failure or a cancel, and never returns with work undone") {
  constexpr std::int64_t endless = std::numeric_limits<std::int64_t>::max();
  Pool pool(EACH_POOL_SIZE);
  CHECK_THROWS_AS(pool.parallel_for(-endless, endless, [](auto, auto) { failing(); }),
                  std::out_of_range);
  CHECK_THROWS_AS(pool.parallel_for(0, endless, [&](auto, auto) { pool.cancel(); }), JobCancelled);
  CHECK_NOTHROW(pool.terminate());
  CHECK_ERROR(argument, "terminated", pool.parallel_for(0, 1, [](auto, auto) {}));
}

TEST_CASE("wait_any finds each future once, while the vector shrinks, grows or is refilled") {
  Pool pool(EACH_POOL_SIZE);
  std::vector<Future<int>> futures;
  int submitted = 0;
  const auto next = [&] { return pool.submit([n = submitted++] { return n; }); };
  while (submitted < 50) futures.push_back(next());
  std::vector<int> seen;
  while (std::ssize(seen) < submitted) {
    const std::size_t ready = wait_any(futures);
    seen.push_back(futures[ready].get());
    if (seen.size() % 3 == 0) futures.erase(futures.begin() + static_cast<std::ptrdiff_t>(ready));
    if (seen.size() % 3 == 1 && submitted < 200) futures[ready] = next();
    if (seen.size() % 3 == 2 && submitted < 200) futures.push_back(next());
  }
  std::ranges::sort(seen);
  CHECK(std::ranges::equal(seen, std::views::iota(0, submitted)));
}

TEST_CASE("one thread's jobs start in order, also when more are queued than the ring holds") {
  Pool pool(1);
  testing::Gate gate;
  std::vector<int> order;
  pool.submit([&] { gate.pass(); });
  for (int i = 0; i < 6000; ++i) {
    pool.submit([&order, i] { order.push_back(i); });
    if (i == 3000) gate.open();
  }
  pool.synchronize();
  CHECK(std::ranges::equal(order, std::views::iota(0, 6000)));
}
