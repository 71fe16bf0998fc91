#include <hodcart/channel.hpp>
#include <hodcart/pool.hpp>

#include "support/testing.hpp"

using namespace hodcart;
using namespace std::chrono_literals;

TEST_CASE("a channel holds exactly its capacity, in order, and drains after it is closed") {
  const int capacity = GENERATE(1, 2, 3, 8);
  const Channel<int> channel(capacity);
  for (int lap = 0; lap < 3; ++lap) {
    CHECK_FALSE(channel.try_receive());
    CHECK_FALSE(channel.receive_for(1ms));
    for (int i = 0; i < capacity; ++i) CHECK(channel.try_send(i));
    CHECK_FALSE(channel.try_send(-1));
    CHECK_FALSE(channel.send_for(-1, 1ms));
    if (lap == 2) channel.close();
    CHECK_FALSE(channel.drained());
    for (int i = 0; i < capacity; ++i) CHECK(channel.receive() == i);
  }
  CHECK((channel.closed() && channel.drained()));
  CHECK_FALSE(channel.send(0));
  CHECK_FALSE(channel.receive());
  CHECK_ERROR(argument, "capacity is from 1", Channel<int>(0));
  CHECK_ERROR(argument, "not -1", Channel<int>(-1));
}

TEST_CASE("values travel through a channel by the handoff table") {
  const Handoff mode = EACH_HANDOFF;
  const at::Tensor x = at::ones({4});
  {
    const Channel<Dict> channel(2, mode);
    Dict example{{"x", x}};
    channel.send(example);
    example.set("later", 1);
    channel.send(example);
    const Dict first = *channel.receive();
    CHECK(first.size() == 1);
    CHECK(first["x"].as<at::Tensor>().is_same(x) == (mode == Handoff::share));
  }
  CHECK(x.use_count() == 1);
}

TEST_CASE("a send that fails leaves its argument whole, and the channel usable") {
  // NOLINTBEGIN(bugprone-use-after-move)
  const Channel<std::unique_ptr<int>> channel(1);
  CHECK(channel.send(std::make_unique<int>(1)));
  auto kept = std::make_unique<int>(2);
  CHECK_FALSE(channel.try_send(std::move(kept)));
  channel.close();
  CHECK_FALSE(channel.send(std::move(kept)));
  const Channel<std::optional<std::unique_ptr<int>>> copying(2, Handoff::copy);
  std::optional wrapped(std::move(kept));
  CHECK_ERROR(unsupported, "cannot copy", copying.send(std::move(wrapped)));
  CHECK(**wrapped == 2);
  CHECK(copying.send(std::nullopt));
  CHECK_FALSE(copying.try_receive().value().has_value());
  CHECK_FALSE(copying.try_receive());
  // NOLINTEND(bugprone-use-after-move)
}

TEST_CASE("many senders and receivers pass each value once, and each sender's in order") {
  constexpr int each = 5000;
  const int threads = GENERATE(1, 4);
  const Channel<std::pair<int, int>> channel(GENERATE(1, 3, 64));
  std::atomic<std::int64_t> sum = 0;
  std::atomic<int> out_of_order = 0;
  {
    std::vector<std::jthread> receivers(threads);
    std::vector<std::jthread> senders(threads);
    for (int id = 0; id < threads; ++id) {
      receivers[id] = std::jthread([&] {
        std::vector<int> last(threads, 0);
        while (const auto value = channel.receive()) {
          out_of_order += std::exchange(last[value->first], value->second) < value->second ? 0 : 1;
          sum += value->second;
        }
      });
      senders[id] = std::jthread([&, id] {
        for (int i = 1; i <= each; ++i) channel.send({id, i});
      });
    }
    senders.clear();
    channel.close();
  }
  CHECK(out_of_order == 0);
  CHECK(sum == std::int64_t{threads} * each * (each + 1) / 2);
}

TEST_CASE("a close, or a cancel of its job, wakes a thread that waits on a channel") {
  const Channel<int> empty(1);
  const Channel<int> full(1);
  full.send(0);
  const int how = GENERATE(0, 1, 2);
  std::atomic<int> started = 0;
  Pool pool({.workers = 2, .handoff = Handoff::copy});
  std::array futures{pool.submit(job(share([&](const Channel<int>& own) {
                                       return ++started, own.receive().has_value();
                                     }),
                                     empty)),
                     pool.submit(share([&] { return ++started, full.send(1); }))};
  CHECK(testing::eventually([&] { return started == 2; }));
  CHECK_FALSE(futures[0].wait_for(2ms));
  if (how == 0) empty.close(), full.close();
  if (how == 1) pool.cancel();
  for (Future<bool>& future : futures) {
    if (how == 2) future.cancel();
    if (how == 0) CHECK_FALSE(future.get());
    if (how != 0) CHECK_THROWS_AS(future.get(), JobCancelled);
  }
}

TEST_CASE("a receiver may destroy a channel as soon as it has the value") {
  Pool pool(1);
  for (int round = 0; round < 300; ++round) {
    const auto channel = std::make_unique<Channel<int>>(1);
    pool.submit([&raw = *channel, round] {
      if (round % 2 == 0) std::this_thread::sleep_for(100us);
      round % 3 == 0 ? raw.close() : void(raw.send(round));
    });
    REQUIRE(channel->receive().value_or(round) == round);
  }
}
