#include <condition_variable>
#include <hodcart/pool.hpp>

#include "support/gate.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using testing::eventually;

TEST_CASE("cancel drops unstarted jobs and releases their captures") {
  const int workers = GENERATE(1, 2, 4, 16);
  const at::Tensor x = at::zeros({1});
  const at::Tensor bound = at::zeros({1});
  testing::Gate gate;
  int ended = 0;
  Pool pool(workers);
  for (int i = 0; i < workers; ++i) pool.addjob([&] { gate.pass(); }, [&] { ++ended; });
  CHECK(eventually([&] { return gate.arrived() == workers; }));
  for (int i = 0; i < 100; ++i) pool.addjob([x] { x.add_(1); }, [&] { ++ended; });
  for (int i = 0; i < 2000; ++i) pool.submit([x] { x.add_(1); });
  Future<void> future = pool.submit([x] { x.add_(1); });
  pool.worker(0).addjob([bound] { bound.add_(1); });

  std::thread([&] { pool.cancel(); }).join();
  CHECK(x.use_count() == 1);
  CHECK_THROWS_AS(future.get(), JobCancelled);
  pool.worker(0).addjob([] { return this_stop_token().stop_requested(); },
                        [&](bool stopped) { ended += stopped ? 0 : 1; });
  gate.open();
  pool.synchronize();
  CHECK(ended == workers + 1);
  CHECK(testing::total(x + bound) == 0);
  CHECK(bound.use_count() == 1);
  CHECK(pool.stats().cancelled == 2102);
  CHECK(pool.stats().jobs == workers + 1);
}

TEST_CASE("a running job hears of a cancel, and of an exception that destroys its pool") {
  std::atomic<int> waiting = 0;
  const auto wait_for_stop = [&] {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    const std::stop_token stop = this_stop_token();
    ++waiting;
    std::condition_variable_any().wait(lock, stop, [] { return false; });
    return this_stop_token().stop_requested();
  };
  Future<bool> last;
  try {
    Pool pool(2);
    Future<bool> first = pool.submit(wait_for_stop);
    CHECK(eventually([&] { return waiting == 1; }));
    pool.cancel();
    CHECK(first.get());
    last = pool.submit(wait_for_stop);
    CHECK(eventually([&] { return waiting == 2; }));
    throw std::logic_error("leaving");
  } catch (const std::logic_error&) {
    CHECK(last.get());
  }
  CHECK_FALSE(this_stop_token().stop_possible());
}

TEST_CASE("a job or a callback may cancel its own pool") {
  Pool pool(EACH_POOL_SIZE);
  CHECK(pool.submit([&] { return pool.cancel(), this_stop_token().stop_requested(); }).get());
  pool.addjob([] {}, [&] { pool.cancel(); });
  pool.synchronize();
  CHECK_FALSE(pool.submit([] { return this_stop_token().stop_requested(); }).get());
}

TEST_CASE("a job that is added during or after a cancel is not cancelled") {
  Pool pool(1);
  const auto is_stopped = [] { return this_stop_token().stop_requested(); };
  const auto cancel_and_clean_up = [&] {
    Future<bool> during;
    const std::stop_callback on_stop(this_stop_token(), [&] { during = pool.submit(is_stopped); });
    pool.cancel();
    return std::array{during.get(), pool.submit(is_stopped).get(), is_stopped()};
  };
  CHECK(pool.submit(cancel_and_clean_up).get() == std::array{false, false, true});
}

TEST_CASE("a child that was queued before a cancel is not run by its parent's wait") {
  Pool pool(1);
  bool ran = false;
  const auto parent = [&] {
    Future<void> before = pool.submit([&] { ran = true; });
    // The callback runs inside `cancel`, before that has emptied the queues.
    std::string outcome;
    const std::stop_callback on_stop(this_stop_token(),
                                     [&] { outcome = testing::message_of([&] { before.get(); }); });
    pool.cancel();
    return outcome;
  };
  testing::check_contains(pool.submit(parent).get(), "dropped");
  CHECK_FALSE(ran);
}

TEST_CASE("cancelling a future drops or stops its job alone") {
  const at::Tensor x = at::zeros({1});
  testing::Gate gate;
  Pool pool(1);
  Future<bool> running = pool.submit([&] {
    const std::stop_token stop = this_stop_token();
    const std::stop_callback on_stop(stop, [&] { gate.open(); });
    gate.pass();
    return stop.stop_requested();
  });
  Future<void> queued = pool.submit([x] { x.add_(1); });
  Future<bool> other = pool.submit([] { return this_stop_token().stop_requested(); });
  CHECK(eventually([&] { return gate.arrived() == 1; }));
  queued.cancel();
  CHECK(x.use_count() == 1);
  CHECK_THROWS_AS(queued.get(), JobCancelled);
  running.cancel();
  CHECK(running.get());
  other.wait();
  other.cancel();
  CHECK_FALSE(other.get());
  pool.synchronize();
  CHECK(pool.stats().cancelled == 1);
}

TEST_CASE("JobCancelled is a failure unless the job was asked to stop") {
  Pool pool(EACH_POOL_SIZE);
  const auto give_up = [&](bool is_asked) {
    if (is_asked) pool.cancel();
    throw JobCancelled();
  };
  for (const bool is_added : {false, true}) {
    const auto add = [&](bool is_asked) {
      is_added ? pool.addjob(job(give_up, is_asked)) : void(pool.submit(job(give_up, is_asked)));
    };
    add(true);
    CHECK_NOTHROW(pool.synchronize());
    add(false);
    CHECK_THROWS_AS(pool.synchronize(), JobError);
  }
}
