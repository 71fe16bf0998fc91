// Waits on a channel that can never end by themselves, and those that only look so.

#include <hodcart/channel.hpp>
#include <hodcart/pool.hpp>
#include <numeric>

#include "support/child.hpp"
#include "support/gate.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

// Longer than it takes to notice a stall.
constexpr auto long_pause = 400ms;

void send_then_throw(const Channel<int>& channel, int count) {
  for (int i = 0; i < count; ++i) channel.send(i);
  throw Error("a bad file");
}

void pass_on(const Channel<int>& from, const Channel<int>& to) {
  while (const std::optional<int> n = from.receive()) to.send(*n);
  to.close();
}

void send_all(const Channel<int>& channel, int count) {
  for (int i = 0; i < count; ++i) channel.send(i);
  channel.close();
}

std::vector<int> drain(const Channel<int>& channel) {
  std::vector<int> values;
  while (const std::optional<int> n = channel.receive()) values.push_back(*n);
  return values;
}

std::vector<int> first_numbers(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace

TEST_CASE("receivers get what a job sent, and then its error, however it held the channel") {
  const int count = GENERATE(0, 50);
  const int how = GENERATE(range(0, 7));
  CAPTURE(count, how);
  const Channel<int> channel(8);
  Pool pool(2);
  const auto captured = [channel, count] { send_then_throw(channel, count); };
  const auto from_list = [count](std::vector<Channel<int>> list) {
    send_then_throw(list[0], count);
  };
  if (how == 0) pool.submit(captured);
  if (how == 1) pool.addjob(captured);
  if (how == 2) pool.addjob(job(send_then_throw, channel, count));
  if (how == 3) pool.submit(job(from_list, std::vector{channel}));
  if (how == 4)
    pool.addjob([captured, large = std::array<char, 300>()] { return captured(), large; });
  if (how == 5) pool.submit([] {}).then(captured);
  if (how == 6) pool.submit([&] { send_then_throw(channel, count + 1); });
  for (int i = 0; i < count + (how == 6 ? 1 : 0); ++i) REQUIRE(channel.receive() == i);
  CHECK_ERROR(argument, "a bad file", channel.receive());
  CHECK_THROWS_AS(pool.synchronize(), JobError);
  CHECK_ERROR(argument, "a bad file", channel.receive());  // Nobody is left who could send.
  CHECK(!channel.closed());
}

TEST_CASE("after one sender's error the others go on, and the channel ends as usual") {
  const Channel<int> channel(4);
  Pool pool(2);
  Future<void> failing = pool.submit(job(send_then_throw, channel, 10));
  const Future<void> other = pool.submit([channel, &failing] {
    failing.wait();
    send_all(channel, 100);
  });
  int values = 0;
  int errors = 0;
  while (!channel.drained()) {
    try {
      values += channel.receive() ? 1 : 0;
    } catch (const Error&) {
      CHECK(values == 10);
      ++errors;
    }
  }
  CHECK(std::pair(values, errors) == std::pair(110, 1));
  other.wait();
  CHECK_THROWS_AS(failing.get(), Error);
}

TEST_CASE("an error reaches every receiver, and passes down a pipeline") {
  const Channel<int> first(2);
  const Channel<int> second(2);
  Pool pool(4);
  Future<void> stage = pool.submit(job(pass_on, first, second));
  std::array readers{pool.submit(job(drain, second)), pool.submit(job(drain, second))};
  Future<void> source = pool.submit(job(send_then_throw, first, 20));
  for (auto& reader : readers) CHECK_ERROR(argument, "a bad file", reader.get());
  CHECK_ERROR(argument, "a bad file", stage.get());
  CHECK_ERROR(argument, "a bad file", source.get());
}

TEST_CASE("a pipeline that is started again does not hear of the old error") {
  const Channel<int> channel(2);
  const auto send_late = [](const Channel<int>& to) {
    std::this_thread::sleep_for(50ms);
    send_all(to, 3);
  };
  Pool pool(2);
  CHECK_THROWS(pool.submit(job(send_then_throw, channel, 0)).get());
  CHECK_ERROR(argument, "a bad file", pool.submit(job(drain, channel)).get());
  GENERATE(false, true) ? pool.addjob(job(send_late, channel))
                        : pool.addjob([&] { send_late(channel); });
  CHECK(pool.submit(job(drain, channel)).get() == first_numbers(3));
}

TEST_CASE("a closed channel, and one whose job caught its own exception, hear of no error") {
  const Channel<int> closed(1);
  const Channel<int> open(1);
  Pool pool(1);
  CHECK_THROWS(pool.submit([closed] { closed.close(), send_then_throw(closed, 0); }).get());
  pool.submit([open] { (void)message_of([&] { send_then_throw(Channel(open), 0); }); }).get();
  CHECK(!closed.receive());
  CHECK(!open.try_receive());
}

TEST_CASE("a cancelled sender is told only to a receiver that would wait for ever") {
  const Channel<int> channel(1);
  Pool pool(1);
  Gate gate;
  pool.addjob([&] { gate.pass(); });
  REQUIRE(eventually([&] { return gate.arrived() == 1; }));
  pool.addjob(job(send_all, channel, 1));
  pool.cancel();
  CHECK(!channel.receive_for(1ms));
  gate.open();
  CHECK_THROWS_AS(channel.receive(), JobCancelled);
  pool.addjob([&] { std::this_thread::sleep_for(long_pause), send_all(channel, 3); });
  CHECK(drain(channel) == first_numbers(3));
}

TEST_CASE("a job's send returns false once no other copy of the channel is left") {
  const int senders = GENERATE(1, 3);
  const int how = GENERATE(range(0, 4));
  CAPTURE(senders, how);
  const auto send_for_ever = [](const Channel<int>& own) {
    while (own.send(1)) continue;
  };
  Pool pool({.workers = 2, .exit_timeout = 1s});
  {
    const Channel<int> channel(8);
    for (int i = 0; i < senders; ++i) {
      if (how == 0) pool.submit([=] { send_for_ever(channel); });
      if (how == 1) pool.addjob([=] { send_for_ever(channel); });
      if (how == 2) pool.addjob(job([=](Channel<int> own) { send_for_ever(own); }, channel));
      if (how == 3)
        pool.addjob([=, large = std::array<char, 300>()] { return send_for_ever(channel), large; });
    }
    for (int i = 0; i < 10; ++i) CHECK(channel.receive() == 1);
  }
  pool.synchronize();
}

TEST_CASE("a wait that another thread can still end is never broken") {
  Pool pool(1);
  SECTION("the job only borrows the one copy") {
    const Channel<int> channel(1);
    (void)Channel(channel);
    Future<void> sender = pool.submit([&] { send_all(channel, 5); });
    std::this_thread::sleep_for(long_pause);
    CHECK(drain(channel) == first_numbers(5));
    sender.get();
  }
  SECTION("the job lends its own channel to a thread") {
    const auto with_helper = [] {
      const Channel<int> channel(1);
      std::vector<int> values;
      std::jthread late([&] {
        std::this_thread::sleep_for(long_pause);
        values = drain(channel);
      });
      send_all(channel, 5);
      late.join();
      return values;
    };
    CHECK(pool.submit(with_helper).get() == first_numbers(5));
  }
  SECTION("a queued job counts on its turn, and the reader is late") {
    const Channel<int> channel(1);
    std::vector<int> values;
    std::jthread late([&] {
      std::this_thread::sleep_for(long_pause);
      values = drain(channel);
    });
    pool.addjob([&] {
      for (const int n : first_numbers(9)) channel.send(n);
    });
    pool.addjob([&] { channel.close(); });
    pool.synchronize();
    late.join();
    CHECK(values == first_numbers(9));
  }
  SECTION("jobs are queued behind one whose sender is late") {
    const Channel<int> channel(1);
    std::vector<Future<int>> received(3);
    for (Future<int>& future : received)
      future = pool.submit([channel] { return channel.receive().value(); });
    const std::jthread late([&] {
      std::this_thread::sleep_for(long_pause);
      send_all(channel, 3);
    });
    const std::vector<int> values = when_all(std::move(received)).get();
    CHECK(std::ranges::is_permutation(values, first_numbers(3)));
  }
}

TEST_CASE("more stages than workers give their values, and each worker runs one job at a time") {
  const int workers = GENERATE(1, 2);
  const bool borrows = GENERATE(false, true);
  const std::array channels{Channel<int>(4), Channel<int>(4), Channel<int>(4)};
  Pool pool(workers);
  int unlocked = 0;  // With one worker, ThreadSanitizer would see two jobs at once.
  const auto stage = [&](const Channel<int>& from, const Channel<int>& to) {
    while (const std::optional<int> n = from.receive()) {
      if (workers == 1) ++unlocked;
      to.send(*n);
    }
    to.close();
  };
  pool.submit(job(send_all, channels[0], 100));
  for (const int i : {0, 1}) {
    if (borrows) pool.addjob([&, i] { stage(channels.at(i), channels.at(i + 1)); });
    if (!borrows) pool.submit(job(stage, channels.at(i), channels.at(i + 1)));
  }
  CHECK(drain(channels[2]) == first_numbers(100));
  pool.synchronize();
  CHECK(unlocked == (workers == 1 ? 200 : 0));
  CHECK(pool.submit(this_worker).get() < workers);
}

TEST_CASE("a sender that will give up in time, and may then receive, does not stop another") {
  Pool pool(2);
  std::vector<Future<bool>> sent;
  {
    const Channel<int> channel(1);
    channel.send(0);
    sent.push_back(
        pool.submit([channel] { return channel.send_for(1, 100ms) || channel.receive(); }));
    sent.push_back(pool.submit([channel] { return channel.send(2); }));
  }
  const std::vector<bool> results = when_all(std::move(sent)).get();
  CHECK(results == std::vector{true, true});
}

TEST_CASE("a slow reader on another thread still holds queued senders back") {
  const Channel<int> channel(1);
  std::atomic<int> started = 0;
  Pool pool(1);
  channel.send(0);
  int started_in_pause = 0;
  std::jthread reader([&] {
    (void)channel.receive();
    std::this_thread::sleep_for(long_pause);
    started_in_pause = started;
    channel.close();
  });
  REQUIRE(eventually([&] { return channel.try_send(0); }));
  for (int i = 0; i < 3; ++i) pool.addjob([&] { ++started, send_all(channel, 9); });
  pool.synchronize();
  reader.join();
  CHECK(started_in_pause <= 1);
}

TEST_CASE("a stall that no guest can end is reported") {
  const int how = GENERATE(0, 1, 2);
  const Channel<int> channel(1);
  const std::string said = stderr_of([&] {
    Pool pool({.workers = how == 2 ? 0 : 1, .exit_timeout = 50ms});
    const std::jthread rescuer([&] {
      std::this_thread::sleep_for(2 * long_pause);
      channel.close();
    });
    pool.addjob([&] { (void)this_worker(), send_all(channel, 9); });
    if (how == 1) pool.addjob([&] { drain(channel); });
    pool.synchronize();
  });
  check_contains(said, "channel_ends_test.cpp");
  check_contains(said, how == 0 ? "close the channel" : "give the pool a worker for each job");
}
