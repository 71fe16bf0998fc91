#include <deque>
#include <random>

#include "ipc/processes.hpp"

using namespace hodcart;
using namespace testing;

namespace {

/// The kernel's timer stops the process wherever it is, more finely than its parent could.
void die_after(std::int64_t microseconds) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  timer_t timer{};
  const itimerspec once{{}, {0, 1 + 1000 * microseconds}};
  DEMAND(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  DEMAND(timer_settime(timer, 0, &once, nullptr) == 0);
}

bool was_killed(Child& child) {
  return WIFSIGNALED(child.wait()) && WTERMSIG(child.wait()) == SIGKILL;
}

std::int64_t size_of(std::int64_t sender, std::int64_t index) {
  return std::int64_t{1} << ((sender + 3 * index) % 17);
}

/// Messages are in a slot or beside it, by copy and by reference, in old segments and in new.
Value numbered(std::int64_t sender, std::int64_t index) {
  const std::int64_t bytes = size_of(sender, index);
  return Tuple{sender, index, private_bytes(bytes, sender + index), shared_bytes(100, index),
               std::string(index % 5 == 4 ? 1000 : 1, 'x')};
}

bool is_whole(const Value& got) {
  const auto sender = got[0].as<std::int64_t>();
  const auto index = got[1].as<std::int64_t>();
  return has_bytes(got[2], size_of(sender, index), sender + index) &&
         has_bytes(got[3], 100, index) &&
         got[4].as<std::string>() == std::string(index % 5 == 4 ? 1000 : 1, 'x');
}

std::ptrdiff_t sockets_named(const std::string& name) {
  std::ifstream sockets("/proc/net/unix");
  std::ptrdiff_t count = 0;
  for (std::string line; std::getline(sockets, line);) count += line.ends_with(name) ? 1 : 0;
  return count;
}

}  // namespace

TEST_CASE("senders that are killed at 1,000 random moments lose no finished message") {
  constexpr int senders = 1000;
  const std::string name = new_name();
  const Footprint before = Footprint::at_rest();
  const Board finished(senders);
  std::vector<std::int64_t> received(senders);
  int deaths = 0;
  {
    const Inbox inbox(name, {.on_leave = [&](const Departure& departure) {
                        INFO(departure.error);
                        REQUIRE(departure.cause == Departure::Cause::died);
                        ++deaths;
                      }});
    CHECK(sockets_named(name) == 1);
    std::deque<Value> held;
    int wrong = 0;
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
    const auto take = [&](const Value& got) {
      if (got[1].as<std::int64_t>() != received[got[0].as<int>()]++ || !is_whole(got)) ++wrong;
      if (got[1].as<std::int64_t>() % 16 == 0) held.push_back(got);
      if (held.size() < 30) return;
      if (!is_whole(held.front())) ++wrong;
      held.pop_front();
    };

    std::deque<Child> running;
    for (int sender = 0; sender < senders; ++sender) {
      const std::int64_t lifetime = random() % 4000;
      running.emplace_back([&] {
        const bool may_die_connecting = sender % 5 == 0;
        if (may_die_connecting) die_after(lifetime / 4);
        const Outbox outbox(name, {.capacity = sender % 2 == 0 ? 1024 : 8});
        if (!may_die_connecting) die_after(lifetime);
        for (std::int64_t index = 0;; ++index) {
          outbox.send(numbered(sender, index));
          finished[sender] = index + 1;
        }
      });
      while (const std::optional<Value> got = inbox.receive_for(200us)) take(*got);
      if (running.size() < 3) continue;
      REQUIRE(was_killed(running.front()));
      running.pop_front();
    }
    for (Child& child : running) REQUIRE(was_killed(child));
    inbox.close();
    while (const std::optional<Value> got = inbox.receive()) take(*got);
    CHECK(wrong == 0);
    CHECK(std::ranges::all_of(held, is_whole));
  }

  int busy = 0;
  for (int sender = 0; sender < senders; ++sender) {
    // One may die between the end of a send and its count.
    const std::int64_t uncounted = received[sender] - finished[sender];
    REQUIRE((uncounted == 0 || uncounted == 1));
    busy += received[sender] > 0 ? 1 : 0;
  }
  CAPTURE(busy, deaths);
  CHECK((busy > senders / 10 && deaths >= busy - 3));
  CHECK((before.comes_back() && sockets_named(name) == 0));
}

TEST_CASE("a receiver that is killed at 100 random moments hangs no sender, and leaves nothing") {
  const std::string name = new_name();
  const Footprint before = Footprint::at_rest();
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  std::int64_t all_received = 0;
  for (int round = 0; round < 100; ++round) {
    const Board received;
    const std::int64_t lifetime = random() % 6000;
    Child receiver([&] {
      const Inbox inbox(name);
      if (round % 5 == 0) die_after(lifetime / 4);
      std::deque<Value> held;
      for (std::int64_t index = 0;; received[0] = ++index) {
        // Every third stops reading, so that its sender is waiting for room.
        while (index == 5 && round % 3 == 0) pause();
        held.push_back(next_in(inbox));
        if (index == 0 && round % 5 != 0) die_after(lifetime);
        DEMAND(held.back()[1].as<std::int64_t>() == index && is_whole(held.back()));
        DEMAND(is_whole(held.front()));
        if (held.size() > 10) held.pop_front();
      }
    });
    std::int64_t sent = 0;
    const std::string error = message_of([&] {
      const Outbox outbox(name, {.connect_timeout = round % 5 == 0 ? 50ms : 60s, .capacity = 8});
      for (; outbox.send_for(numbered(round, sent), 60s);) ++sent;
    });
    check_contains(error, sent > 0 ? "its process has ended" : "the inbox");
    REQUIRE(was_killed(receiver));
    CHECK((received[0] <= sent && sent <= received[0] + 9));
    all_received += received[0];
    REQUIRE((before.comes_back() && sockets_named(name) == 0));
  }
  CHECK(all_received > 100);
}
