#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "ipc/processes.hpp"

using namespace hodcart;
using namespace testing;

namespace {

void limit_descriptors(rlim_t count) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = count;
  DEMAND(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

/// For what a child cannot set up.
constexpr int skipped = 77;
bool was_skipped(Child& child) {
  return WIFEXITED(child.wait()) && WEXITSTATUS(child.wait()) == skipped;
}

void become_nobody() {
  constexpr uid_t nobody = 65534;
  if (geteuid() == nobody || setresuid(nobody, nobody, nobody) != 0) _exit(skipped);
}

}  // namespace

TEST_CASE("with 64 descriptors, both sides hold 100,000 small tensors, or 200 of 8 MiB") {
  const auto [count, bytes] = GENERATE(table<int, std::int64_t>({{100'000, 16}, {200, 8 * mib}}));
  // Only the ends of a large one are written, which spares the time for its other pages.
  const auto ends = [bytes](const at::Tensor& tensor) {
    return std::array{tensor.data_ptr<std::int32_t>(),
                      tensor.data_ptr<std::int32_t>() + bytes / 4 - 1};
  };
  const std::string name = new_name();
  Child receiver([&, count = count, bytes = bytes] {
    limit_descriptors(64);
    const Inbox inbox(name);
    Child sender([&] {
      const Outbox outbox(name);
      std::vector<at::Tensor> kept(count);
      for (int i = 0; i < count; ++i) {
        kept[i] =
            bytes < mib ? at::empty({bytes / 4}, at::kInt) : shared_empty({bytes / 4}, at::kInt);
        for (std::int32_t* end : ends(kept[i])) *end = i;
        outbox.send(kept[i]);
      }
    });
    std::vector<at::Tensor> held(count);
    for (at::Tensor& tensor : held) tensor = next_tensor(inbox);
    DEMAND(sender.succeeds());
    for (int i = 0; i < count; ++i) {
      for (const std::int32_t* end : ends(held[i])) DEMAND(*end == i);
    }
  });
  CHECK(receiver.succeeds());
}

TEST_CASE("a receiver holds tensors of more senders than it has descriptors") {
  const std::string name = new_name();
  Child receiver([&] {
    limit_descriptors(32);
    const Inbox inbox(name);
    std::vector<Value> held;
    for (int i = 0; i < 50; ++i) {
      const Child sender([&] { Outbox(name).send(private_bytes(10, i)); });
      held.push_back(next_in(inbox));
    }
    for (int i = 0; i < 50; ++i) DEMAND(has_bytes(held[i], 10, i));
  });
  CHECK(receiver.succeeds());
}

TEST_CASE("an inbox that is out of descriptors takes a sender once it has some") {
  const std::string name = new_name();
  const Board board;
  Child receiver([&] {
    limit_descriptors(32);
    const Inbox inbox(name);
    while (dup(0) >= 0) continue;
    board.reach(1);
    DEMAND(!inbox.receive_for(50ms));
    limit_descriptors(64);
    DEMAND(next_in(inbox).as<int>() == 1);
  });
  board.await(1);
  Outbox(name).send(1);
  CHECK(receiver.succeeds());
}

TEST_CASE("an inbox that lacks a descriptor for a moment loses no message") {
  const bool reads_meanwhile = GENERATE(false, true);
  const std::string name = new_name();
  const Board board;
  Child receiver([&] {
    const Inbox inbox(name);
    board.await(1);
    DEMAND(total(next_in(inbox).as<at::Tensor>()) == 0);
    limit_descriptors(32);
    while (dup(0) >= 0) continue;
    board.reach(2);
    board.await(3);
    std::this_thread::sleep_for(50ms);
    if (!reads_meanwhile) limit_descriptors(64);
    for (int i = 1; i < 100; ++i) DEMAND(total(next_in(inbox).as<at::Tensor>()) == i);
    if (reads_meanwhile)
      DEMAND(message_of([&] { next_in(inbox); }).find("ulimit -n") != std::string::npos);
    limit_descriptors(64);
    DEMAND(total(next_in(inbox).as<at::Tensor>()) == 5000);
  });
  Child sender([&] {
    const Outbox outbox(name);
    for (int i = 0; i < 100; ++i) outbox.send(at::ones({1}) * i);
    board.reach(1);
    board.await(2);
    outbox.send(at::ones({5000}));  // Another size needs a new segment.
  });
  CHECK(sender.succeeds());
  board.reach(3);
  CHECK(receiver.succeeds());
}

TEST_CASE("a tensor of 1 GiB passes with 1 MB of /dev/shm, and leaves no file there") {
  const std::string name = new_name();
  Child receiver([&] {
    const uid_t user = geteuid();
    if (unshare(CLONE_NEWNS) != 0) {
      if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) _exit(skipped);
      std::ofstream("/proc/self/uid_map") << "0 " + std::to_string(user) + " 1";
    }
    if (mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
        mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=1000000") != 0) {
      _exit(skipped);
    }
    const Inbox inbox(name);
    Child sender([&] { Outbox(name).send(shared_bytes(1024 * mib, 7)); });
    DEMAND(has_bytes(next_in(inbox), 1024 * mib, 7));
    DEMAND(sender.succeeds() && std::filesystem::is_empty("/dev/shm"));
  });
  if (was_skipped(receiver)) SKIP("this process cannot have a mount namespace");
  CHECK(receiver.succeeds());
}

TEST_CASE("another user's process can neither connect nor pose as the inbox") {
  const std::string name = new_name();
  sockaddr_un address{AF_UNIX, {}};
  const std::string path = "hodcart/" + std::to_string(geteuid()) + "/" + name;
  const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 +
                                             path.copy(address.sun_path + 1, 100));
  const auto* ours = reinterpret_cast<const sockaddr*>(&address);
  {
    const Inbox inbox(name);
    Child stranger([&] {
      become_nobody();
      const std::string error = message_of([&] { Outbox(name, {.connect_timeout = 10ms}); });
      DEMAND(error.find("did not appear") != std::string::npos);
      const Inbox its_own(name);

      const int raw = socket(AF_UNIX, SOCK_SEQPACKET, 0);
      char byte = 0;
      DEMAND(connect(raw, ours, length) == 0 && recv(raw, &byte, 1, 0) == 0);
    });
    if (was_skipped(stranger)) SKIP("this process cannot become another user");
    CHECK(stranger.succeeds());
  }

  const Board board;
  const Child impostor([&] {
    become_nobody();
    const int raw = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    DEMAND(bind(raw, ours, length) == 0 && listen(raw, 1) == 0);
    board.reach(1);
    board.await(2);
  });
  board.await(1);
  CHECK_ERROR(system, "another user", Outbox(name));
}

TEST_CASE("under `ulimit -f`, shared memory that fits a file works, and more is an error") {
  Child limited([] {
    limit_descriptors(64);
    const rlimit file_size{8 * mib, 8 * mib};
    DEMAND(setrlimit(RLIMIT_FSIZE, &file_size) == 0);
    DEMAND(message_of([] { shared_bytes(16 * mib, 1); }).find("ulimit -f") != std::string::npos);
    std::vector<at::Tensor> held(20);
    for (at::Tensor& tensor : held) tensor = shared_bytes(6 * mib, 2);
  });
  CHECK(limited.succeeds());
}
