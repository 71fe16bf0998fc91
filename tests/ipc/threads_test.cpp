// Both ends in one process, where a sanitizer sees all of it.

#include <hodcart/pool.hpp>

#include "ipc/processes.hpp"

using namespace hodcart;
using namespace testing;

TEST_CASE("threads share both ends, and a close loses no message that was sent") {
  constexpr int threads = 3;
  const std::string name = new_name();
  const Inbox inbox(name);
  const Outbox common(name, {.capacity = 4});
  const Outbox own(name);
  std::atomic<std::int64_t> sent = 0;
  std::atomic<std::int64_t> received = 0;
  std::atomic<int> wrong = 0;
  const auto send = [&](int sender) {
    message_of([&] {
      for (std::int64_t i = 0;; ++i, ++sent) {
        (sender == 0 ? own : common).send(Tuple{sender, i, private_bytes(100, i)});
      }
    });
  };
  const auto receive = [&] {
    std::array<std::int64_t, threads> next{};
    while (const std::optional<Value> got = inbox.receive()) {
      const auto i = (*got)[1].as<std::int64_t>();
      if (i < std::exchange(next[(*got)[0].as<int>()], i + 1) || !has_bytes((*got)[2], 100, i))
        ++wrong;
      if (++received == 5000) inbox.close();
    }
  };
  {
    std::vector<std::jthread> running;
    for (int i = 0; i < threads; ++i) {
      running.emplace_back(send, i);
      running.emplace_back(receive);
    }
  }
  CHECK((received >= 5000 && received == sent && wrong == 0));
  CHECK(inbox.drained());
}

TEST_CASE("a queue is full by its count or by its bytes, and a close wakes both ends") {
  const std::string name = new_name();
  const Inbox inbox(name);
  const Outbox few(name, {.capacity = 2});
  CHECK_FALSE((inbox.receive_for(2ms) || inbox.drained()));
  CHECK((few.send_for(1, 0s) && few.send_for(copy(at::ones({1})), 0s)));
  CHECK_FALSE(few.send_for(3, 2ms));
  CHECK(next_in(inbox).as<int>() == 1);
  CHECK(few.send_for(3, 0s));

  const Outbox large(name);
  const at::Tensor table = shared_empty({100 * mib}, at::kByte);
  const Outbox other(name);
  for (int i = 0; i < 10; ++i) CHECK((large.send_for(table, 0s) && other.send_for(table, 0s)));
  for (int i = 0; i < 3; ++i) CHECK(large.send_for(shared_empty({100 * mib}, at::kByte), 0s));
  CHECK_FALSE(large.send_for(0, 0s));

  std::string error;
  std::jthread blocked([&] { error = message_of([&] { few.send(4); }); });
  std::this_thread::sleep_for(5ms);
  inbox.close();
  blocked.join();
  check_contains(error, "it was closed");
  CHECK_FALSE(inbox.drained());
  int left = 0;
  while (inbox.receive()) ++left;
  CHECK(left == 2 + 13 + 10);
  CHECK_NOTHROW(Inbox(name));
}

TEST_CASE("an outbox waits for its inbox, which hears of its leaving after its last message") {
  const std::string name = new_name();
  std::jthread sender([&] { Outbox(name).send(at::ones({2})); });
  std::this_thread::sleep_for(5ms);
  std::vector<Departure> left;
  const Inbox inbox(name, {.on_leave = [&](const Departure& departure) {
                      left.push_back(departure);
                      inbox.close();
                    }});
  sender.join();
  CHECK((total(next_tensor(inbox)) == 2 && left.empty()));
  CHECK_FALSE(inbox.receive());
  REQUIRE(left.size() == 1);
  CHECK((left[0].pid == getpid() && left[0].cause == Departure::Cause::closed));
}

TEST_CASE("a job that waits at either end wakes when it is cancelled") {
  const std::string name = new_name();
  const Inbox inbox(name);
  const Outbox outbox(name, {.capacity = 1});
  const bool sends = GENERATE(false, true);
  if (sends) outbox.send(1);
  std::atomic<bool> has_begun = false;
  Pool pool(1);
  Future<void> waiting = pool.submit([&] {
    has_begun = true;
    sends ? outbox.send(2) : void(inbox.receive());
  });
  REQUIRE(eventually([&] { return has_begun.load(); }));
  std::this_thread::sleep_for(2ms);
  waiting.cancel();
  check_contains(message_of<JobCancelled>([&] { waiting.get(); }), "another process");
}
