// exiting HOW: ends the process while pools and a loader are at work. tests/faults/exits.cmake
// checks what it prints, and its status.

#include <sys/wait.h>
#include <unistd.h>

#include <hodcart/channel.hpp>
#include <hodcart/loader.hpp>
#include <thread>

using namespace hodcart;
using namespace std::chrono_literals;

namespace {

/// A static that is made after the pools, and so destroyed before them.
struct Table {
  static void read() {
    static const Table table;
    std::this_thread::sleep_for(200us);
    if (is_gone) std::abort();
  }
  ~Table() {
    is_gone = true;
    std::this_thread::sleep_for(20ms);
  }
  static inline std::atomic<bool> is_gone = false;
};

void keep_busy(Pool& pool, const Channel<int>& silent) {
  pool.submit([silent] { silent.receive(); });
  for (int i = 0; i < 100; ++i) pool.addjob(Table::read);
  pool.background().submit(Table::read).then([] { std::puts("saved"); });
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view how = argc == 2 ? argv[1] : "";
  const Channel<int> silent(1);
  static Pool outliving_main({.workers = 2, .exit_timeout = how == "stuck" ? 200ms : 30s});
  if (how == "stuck") {
    outliving_main.submit([silent] { silent.send(1), std::this_thread::sleep_for(1h); });
    silent.receive();
    return 0;
  }
  if (how == "failed") {
    Pool(1).terminate();
    Pool local(1);
    local.submit([] { std::this_thread::sleep_for(20ms); });
    local.submit([] { throw std::runtime_error("the disk is full"); });
    std::exit(0);
  }
  if (how == "from_guest") {
    Pool local(1);
    local.submit([silent] { silent.receive(); });
    local.submit([] { std::puts("saved"), std::exit(0); });
    silent.receive();
  }
  if (how == "from_background" || how == "from_child") {
    Pool local(1);
    const auto leave = [&] {
      local.background().submit([] { std::puts("saved"), std::fflush(stdout); });
      if (how == "from_background" || fork() == 0) Table::read(), std::exit(0);
      wait(nullptr);
    };
    how == "from_child" ? local.submit(leave) : local.background().submit(leave);
    local.synchronize();
    return 0;
  }

  const auto table = make_dataset(100'000, {}, [](Row& /*row*/) { Table::read(); });
  const Loader loader(table, {.batch_size = 8, .workers = 2, .prefetch = 1000});
  const Epoch epoch = loader.epoch(0);
  auto batch = epoch.begin();
  ++batch;
  Pool local(2);
  if (how != "return") keep_busy(local, silent);
  keep_busy(outliving_main, silent);

  if (how == "return") return 0;
  if (how == "from_main") std::exit(0);
  if (how == "from_callback") {
    outliving_main.addjob([] {}, [] { std::exit(0); });
    outliving_main.synchronize();
  }
  if (how == "from_job") outliving_main.addjob([] { std::exit(0); });
  if (how == "from_thread") std::thread([] { Pool(0).terminate(), std::exit(0); }).detach();
  while (batch != epoch.end()) ++batch;
  return 1;
}
