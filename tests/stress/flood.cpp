// flood COUNT: that many jobs, channel messages and messages between processes, each counted, in
// memory that must not grow.

#include <ATen/ops/ones.h>
#include <sys/wait.h>

#include <hodcart/channel.hpp>
#include <hodcart/ipc.hpp>
#include <hodcart/pool.hpp>
#include <iostream>
#include <thread>

#include "stress/resident.hpp"

using namespace hodcart;

namespace {

constexpr std::int64_t senders = 2;

void require(bool condition, const char* what) {
  if (condition) return;
  std::cerr << "broke the rule: " << what << '\n';
  std::abort();
}

/// Counts arrivals, and compares the memory after each tenth with that after the first.
class Tally {
 public:
  Tally(const char* name, std::int64_t count) : name_(name), count_(count) {}

  void arrive() {
    if (++arrived_ != (mib_.size() + 1) * (count_ / 10)) return;
    mib_.push_back(testing::resident_mib());
    require(mib_.back() < mib_.front() + 32, "memory stays flat");
  }
  void arrive_in_order(std::int64_t number) {
    require(number / senders == next_.at(number % senders)++, "a sender's messages keep order");
    arrive();
  }
  void finish() const {
    require(arrived_ == count_, "none is lost");
    std::cout << arrived_ << ' ' << name_ << "; MiB after each tenth:";
    for (const long mib : mib_) std::cout << ' ' << mib;
    std::cout << '\n' << std::flush;
  }

 private:
  const char* name_;
  std::uint64_t count_;
  std::uint64_t arrived_ = 0;
  std::array<std::int64_t, senders> next_{};
  std::vector<long> mib_;
};

void flood_pool(std::int64_t count, const at::Tensor& tensor) {
  Tally tally("jobs", count);
  Pool pool(2);
  for (std::int64_t i = 0; i < count; ++i) {
    pool.addjob([tensor] { return tensor; }, [&](const at::Tensor& /*same*/) { tally.arrive(); });
  }
  pool.synchronize();
  tally.finish();
}

void flood_channel(std::int64_t count, const at::Tensor& tensor) {
  Tally tally("channel messages", count);
  const Channel<std::pair<std::int64_t, at::Tensor>> channel(1024);
  const auto send = [&](std::int64_t first) {
    for (std::int64_t i = first; i < count; i += senders) channel.send(std::pair(i, tensor));
  };
  const std::jthread sending([&] {
    {
      const std::array threads{std::jthread(send, 0), std::jthread(send, 1)};
    }
    channel.close();
  });
  while (const auto message = channel.receive()) tally.arrive_in_order(message->first);
  tally.finish();
}

// One in 8 messages has a private tensor, and one a shared one.
[[noreturn]] void send_from_child(const std::string& name, std::int64_t first, std::int64_t count) {
  {
    const Outbox outbox(name);
    const at::Tensor own = at::ones({1}, at::kLong);
    const at::Tensor shared = to_shared(own);
    for (std::int64_t i = first; i < count; i += senders) {
      const std::int64_t turn = i / senders % 8;
      outbox.send(turn > 1 ? Value(i) : Value(Tuple{i, turn == 0 ? own : shared}));
    }
  }
  _exit(0);
}

void flood_inbox(std::int64_t count) {
  const std::string name = "flood-" + std::to_string(getpid());
  for (std::int64_t first = 0; first < senders; ++first) {
    if (fork() == 0) send_from_child(name, first, count);
  }
  Tally tally("messages between processes", count);
  std::int64_t left = senders;
  const Inbox inbox(name, {.on_leave = [&](const Departure& /*sender*/) {
                      if (--left == 0) inbox.close();
                    }});
  while (const std::optional<Value> got = inbox.receive()) {
    const bool has_tensor = got->kind() == Value::Kind::tuple;
    require(!has_tensor || *(*got)[1].as<at::Tensor>().const_data_ptr<std::int64_t>() == 1,
            "a tensor is whole");
    tally.arrive_in_order((has_tensor ? (*got)[0] : *got).as<std::int64_t>());
  }
  for (int status = 0; wait(&status) > 0;) require(status == 0, "a sender ends well");
  tally.finish();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return std::cerr << "usage: flood COUNT\n", 2;
  const std::int64_t count = std::stoll(argv[1]);
  flood_inbox(count);  // It forks, so it comes before any thread.
  const at::Tensor tensor = at::ones({1});
  flood_pool(count, tensor);
  flood_channel(count, tensor);
  require(tensor.use_count() == 1, "every reference is released");
}
