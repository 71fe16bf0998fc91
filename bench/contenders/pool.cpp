#include <ATen/ops/ones.h>
#include <sched.h>

#include <future>

#include "pools.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

// Threads start, and queues and allocators reach their size, before the clock does.
void warm_up(auto& pool) {
  constexpr int jobs = 5000;
  Tally tally;
  for (int i = 0; i < jobs; ++i) pool.add([&tally] { tally.add(); });
  pool.wait(tally, jobs);
}

Measurements plain_jobs(const Request& request) {
  const std::int64_t jobs = request.number("jobs");
  const std::int64_t steps = request.number("steps");
  const bool is_uneven = request.words.contains("uneven");
  return with_pool(request, [&](auto&& pool) -> Measurements {
    warm_up(pool);
    Tally tally;
    const double seconds = seconds_of([&] {
      for (std::int64_t i = 0; i < jobs; ++i) {
        pool.add([&tally, own = is_uneven && i % 250 == 0 ? 1000 * steps : steps] {
          if (own > 0) compute(own);
          tally.add();
        });
      }
      pool.wait(tally, jobs);
    });
    require(tally.sum() == jobs, "every job runs once");
    return {{"rate", static_cast<double>(jobs) / seconds}};
  });
}

// Jobs take turns over many tensors, as they do over a batch's rows or a model's layers.
Measurements jobs_with_callbacks(const Request& request) {
  const std::int64_t jobs = request.number("jobs");
  std::vector<at::Tensor> tensors(request.number("tensors"));
  for (at::Tensor& tensor : tensors) tensor = at::ones({1});
  return with_pool(request, [&](auto&& pool) -> Measurements {
    warm_up(pool);
    std::int64_t sum = 0;
    const auto callback = [&sum](std::int64_t result) { sum += result; };
    const auto run = [&](std::int64_t count) {
      for (std::int64_t i = 0; i < count; ++i) {
        if (tensors.empty()) {
          pool.add([] { return std::int64_t{1}; }, callback);
        } else {
          pool.add([tensor = tensors[i & (tensors.size() - 1)]] { return tensor.numel(); },
                   callback);
        }
      }
      pool.wait_for_callbacks(callback);
    };
    const double seconds = seconds_of([&] { run(jobs); });
    constexpr std::int64_t counted = 20'000;
    const std::int64_t allocations = allocations_of([&] { run(counted); });
    require(sum == jobs + counted, "every callback gets its job's result");
    return {{"rate", static_cast<double>(jobs) / seconds},
            {"allocations", 1.0 * allocations / counted}};
  });
}

// Keeps the calling thread on the first or the second of its cores, if it has that many.
void stay_on_core(int wanted) {
  cpu_set_t cores;
  require(sched_getaffinity(0, sizeof(cores), &cores) == 0, "the cores are known");
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &cores) || wanted-- > 0) continue;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    return require(sched_setaffinity(0, sizeof(cores), &cores) == 0, "a thread stays on its core");
  }
}

// No pool: two threads that do nothing but take turns to raise a number in one cache line.
double seconds_of_bare_trips(int trips) {
  struct alignas(128) Line {
    std::atomic<int> number = -1;
    void await(int wanted) const {
      for (int polls = 1; number.load(std::memory_order_acquire) != wanted; ++polls) {
#if defined(__x86_64__)
        __builtin_ia32_pause();  // It halves their time. The peers' drivers are faster without.
#endif
        if (polls % 128 == 0) std::this_thread::yield();
      }
    }
  } line;
  const std::jthread echo([&] {
    stay_on_core(1);
    for (int i = 0; i <= trips; ++i) {
      line.await(2 * i);
      line.number.store(2 * i + 1, std::memory_order_release);
    }
  });
  const auto make_trip = [&](int i) {
    line.number.store(2 * i, std::memory_order_release);
    line.await(2 * i + 1);
  };
  const auto time_trips = [&] {
    stay_on_core(0);
    make_trip(0);
    return seconds_of([&] {
      for (int i = 1; i <= trips; ++i) make_trip(i);
    });
  };
  return std::async(std::launch::async, time_trips).get();
}

Measurements round_trips(const Request& request) {
  constexpr int trips = 20'000;
  std::this_thread::sleep_for(20ms);  // The last contender's workers may still be spinning.
  if (request.contender() == "two bare threads") {
    return {{"microseconds", 1e6 * seconds_of_bare_trips(trips) / trips}};
  }
  return with_pool(request, [&](auto&& pool) -> Measurements {
    warm_up(pool);
    int ended = 0;
    const auto time_with = [&](auto callback) {
      return seconds_of([&] {
        for (int i = 0; i < trips; ++i) pool.round_trip(callback);
      });
    };
    const double seconds =
        request.contender() == "hodcart, 64 B captured"
            ? time_with([&ended, load = std::array<int, 14>{1}] { ended += load.front(); })
            : time_with([&ended] { ++ended; });
    require(ended == trips, "every callback runs");
    return {{"microseconds", 1e6 * seconds / trips}};
  });
}

Measurements many_submitters(const Request& request) {
  constexpr int submitters = 4;
  const std::int64_t each = request.number("jobs") / submitters;
  const std::int64_t steps = request.number("steps");
  return with_pool(request, [&](auto&& pool) -> Measurements {
    warm_up(pool);
    Tally tally;
    const auto submit_all = [&] {
      for (std::int64_t i = 0; i < each; ++i) {
        pool.submit([&tally, steps] {
          compute(steps);
          tally.add();
        });
      }
    };
    const double seconds = seconds_of([&] {
      std::array<std::thread, submitters> threads;
      for (std::thread& thread : threads) thread = std::thread(submit_all);
      for (std::thread& thread : threads) thread.join();
      pool.wait(tally, submitters * each);
    });
    require(tally.sum() == submitters * each, "every job runs once");
    return {{"rate", static_cast<double>(submitters * each) / seconds}};
  });
}

Measurements trickle(const Request& request) {
  constexpr int milliseconds = 250;
  const std::int64_t each = request.number("per_millisecond");
  return with_pool(request, [&](auto&& pool) -> Measurements {
    warm_up(pool);
    std::this_thread::sleep_for(20ms);
    Tally tally;
    const double cpu_before = cpu_seconds();
    const double seconds = seconds_of([&] {
      auto next = std::chrono::steady_clock::now();
      if (each == 0) std::this_thread::sleep_for(milliseconds * 1ms);
      for (int i = 0; i < milliseconds * each; ++i) {
        pool.add([&tally] { tally.add(); });
        std::this_thread::sleep_until(next += 1000us / each);
      }
      pool.wait(tally, milliseconds * each);
    });
    return {{"percent", 100 * (cpu_seconds() - cpu_before) / seconds}};
  });
}

}  // namespace

Trials pool_trials() {
  return {{"plain_jobs", plain_jobs},
          {"jobs_with_callbacks", jobs_with_callbacks},
          {"round_trips", round_trips},
          {"many_submitters", many_submitters},
          {"trickle", trickle}};
}

}  // namespace bench
