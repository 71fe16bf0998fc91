#include <pthread.h>

#include <hodcart/loader.hpp>
#include <nlohmann/json.hpp>

#include "loader/examples.hpp"
#include "support/child.hpp"
#include "support/folder.hpp"
#include "support/gate.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace std::chrono_literals;
using Json = nlohmann::json;

namespace {

std::vector<Json> events_named(const std::filesystem::path& path, const std::string& name) {
  std::vector<Json> found;
  for (const Json& event : Json::parse(testing::bytes_of(path))) {
    if (event.at("name") == name) found.push_back(event);
  }
  return found;
}

void add_from_an_odd_file(Pool& pool);

}  // namespace

TEST_CASE("stats count jobs, time, the queue's depth and bytes") {
  const at::Tensor kib = at::ones({256});
  testing::Gate gate;
  Pool pool(2);
  for (int i = 0; i < 7; ++i) pool.worker(1).addjob([&] { gate.pass(); });
  CHECK(testing::eventually([&] { return gate.arrived() == 1; }));
  CHECK(testing::eventually([&] { return pool.stats().workers[0].idle_seconds > 0; }));
  std::this_thread::sleep_for(20ms);
  gate.open();
  pool.synchronize();
  pool.worker(0).addjob(
      job([](at::Tensor, at::Tensor copied) { return copied; }, kib, copy(kib[0])));
  pool.terminate();

  const PoolStats stats = pool.stats();
  CHECK(stats.jobs == 8);
  CHECK(stats.queue_high_water == 7);
  CHECK(stats.bytes_shared == 1024 + 4);
  CHECK(stats.bytes_copied == 4);
  REQUIRE(stats.workers.size() == 2);
  CHECK(stats.workers[1].jobs == 7);
  CHECK(stats.workers[1].busy_seconds >= 0.02);
  CHECK(stats.workers[0].idle_seconds > 0);
  CHECK(stats.workers[0].idle_seconds == pool.stats().workers[0].idle_seconds);
  testing::check_contains((std::ostringstream() << stats).str(), "worker 1: 7 jobs");
}

TEST_CASE("a trace names each job by where it was added, and marks the loader's waits") {
  const testing::Folder folder;
  const auto path = folder / "trace.json";
  const auto pool = std::make_shared<Pool>(PoolOptions{.workers = EACH_POOL_SIZE, .trace = path});
  const auto nap = [](int i) { std::this_thread::sleep_for(i == 0 ? 2ms : 0ms); };
  const std::string name = "trace_test.cpp:" + std::to_string(__LINE__ + 1);
  for (int i = 0; i < 3000; ++i) pool->addjob(job(nap, i));
  add_from_an_odd_file(*pool);
  const auto outlast_reader = [reader = gettid()](std::int64_t) {
    if (gettid() != reader) testing::wait_until_blocked(reader);
  };
  (void)Loader(testing::numbered(1, outlast_reader), {.pool = pool}).batch(0, 0);
  pool->terminate();

  const std::vector<Json> jobs = events_named(path, name);
  CHECK(jobs.size() == 3000);
  CHECK(std::ranges::any_of(
      jobs, [](const Json& job) { return job.at("ph") == "X" && job.at("dur") >= 2000; }));
  CHECK(events_named(path, "a\"\\b.cpp:2").size() == 1);
  CHECK(std::ssize(events_named(path, "thread_name")) == pool->workers());
  if (pool->workers() > 0)
    CHECK(events_named(path, "waiting for the loader").at(0).at("tid") == gettid());
}

TEST_CASE("a trace is streamed, not held") {
  const testing::Folder folder;
  Pool pool({.workers = 0, .trace = folder / "trace.json"});
  const std::string name = "trace_test.cpp:" + std::to_string(__LINE__ + 1);
  for (int i = 0; i < 10'000; ++i) pool.addjob([] {});
  CHECK(events_named(folder / "trace.json", name).size() > 9000);
}

TEST_CASE("the environment variable traces every pool into one file") {
  const testing::Folder folder;
  setenv("HODCART_TRACE", (folder / "%p.json").c_str(), 1);
  for (int i = 0; i < 2; ++i) Pool(2).terminate();
  unsetenv("HODCART_TRACE");
  CHECK(events_named(folder / (std::to_string(getpid()) + ".json"), "thread_name").size() == 4);
}

TEST_CASE("a trace that cannot be written is an error at the start") {
  const testing::Folder folder;
  CHECK_ERROR(not_found, "absent/t.json: No such file", Pool({.trace = folder / "absent/t.json"}));
  const PoolOptions options{.workers = 0, .trace = folder / "t.json"};
  const Pool first(options);
  CHECK(testing::holds_in_child([&] {
    return testing::message_of([&] { (void)Pool(options); }).find("%p") != std::string::npos;
  }));
}

TEST_CASE("workers have names") {
  const auto own_name = [] {
    std::array<char, 16> name{};
    pthread_getname_np(pthread_self(), name.data(), name.size());
    return std::string(name.data());
  };
  CHECK(Pool(2).broadcast(own_name) == std::vector<std::string>{"hodcart-0", "hodcart-1"});
}

namespace {
void add_from_an_odd_file(Pool& pool) {
#line 2 "a\"\\b.cpp"
  pool.submit([] {});
}
}  // namespace
