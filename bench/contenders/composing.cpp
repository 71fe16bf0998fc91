// Loops, fork and join, channels and priorities.

#include <ATen/ops/ones.h>
#include <oneapi/tbb/concurrent_queue.h>
#include <oneapi/tbb/parallel_for.h>

#include <hodcart/channel.hpp>
#include <hodcart/loader.hpp>

#include "pools.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

constexpr int workers = 2;

// An element takes `steps`, or in a skewed loop 91 times that in the first hundredth and a tenth
// elsewhere.
Measurements loops(const Request& request) {
  const std::int64_t size = request.number("size");
  const std::int64_t steps = request.number("steps");
  const std::int64_t repeats = request.number("repeats");
  const bool is_skewed = request.words.contains("skewed");
  std::atomic<std::int64_t> covered = 0;
  const auto body = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i)
      compute(!is_skewed ? steps : i < size / 100 ? 91 * steps : steps / 10);
    covered.fetch_add(end - begin, std::memory_order_relaxed);
  };
  const auto time = [&](auto loop) -> Measurements {
    loop();
    const double seconds = seconds_of([&] {
      for (std::int64_t i = 0; i < repeats; ++i) loop();
    });
    require(covered == size * (repeats + 1), "every element is visited once");
    return {{"milliseconds", 1e3 * seconds / static_cast<double>(repeats)}};
  };
  std::this_thread::sleep_for(20ms);  // The last contender's workers may still be spinning.
  if (request.contender() == "hodcart") {
    hodcart::Pool pool(workers);
    return time([&] { pool.parallel_for(0, size, body); });
  }
  const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, workers);
  using Range = tbb::blocked_range<std::int64_t>;
  return time([&] {
    tbb::parallel_for(Range(0, size),
                      [&](const Range& range) { body(range.begin(), range.end()); });
  });
}

std::int64_t leaves_by_futures(hodcart::Pool& pool, int depth, std::int64_t steps) {
  if (depth == 0) return compute(steps), 1;
  auto half =
      pool.submit([&pool, depth, steps] { return leaves_by_futures(pool, depth - 1, steps); });
  const std::int64_t own = leaves_by_futures(pool, depth - 1, steps);
  return own + half.get();
}

std::int64_t leaves_by_groups(int depth, std::int64_t steps) {
  if (depth == 0) return compute(steps), 1;
  std::int64_t half = 0;
  tbb::task_group group;
  group.run([&half, depth, steps] { half = leaves_by_groups(depth - 1, steps); });
  const std::int64_t own = leaves_by_groups(depth - 1, steps);
  group.wait();
  return own + half;
}

Measurements fork_and_join(const Request& request) {
  const auto depth = static_cast<int>(request.number("depth"));
  const std::int64_t steps = request.number("steps");
  const auto time = [&](auto count_leaves) -> Measurements {
    count_leaves();
    std::int64_t leaves = 0;
    const double seconds = seconds_of([&] { leaves = count_leaves(); });
    require(leaves == std::int64_t{1} << depth, "every leaf is counted");
    return {{"rate", static_cast<double>(leaves) / seconds}};
  };
  std::this_thread::sleep_for(20ms);
  if (request.contender() == "hodcart") {
    hodcart::Pool pool(workers);
    return time(
        [&] { return pool.submit([&] { return leaves_by_futures(pool, depth, steps); }).get(); });
  }
  const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, workers);
  return time([&] { return leaves_by_groups(depth, steps); });
}

struct BoundedQueue {
  explicit BoundedQueue(std::int64_t capacity) { queue.set_capacity(capacity); }
  void send(at::Tensor tensor) { queue.push(std::move(tensor)); }
  std::optional<at::Tensor> receive() {
    at::Tensor tensor;
    queue.pop(tensor);
    return tensor;
  }
  tbb::concurrent_bounded_queue<at::Tensor> queue;
};

struct LockedDeque {
  explicit LockedDeque(std::int64_t limit) : capacity(limit) {}
  void send(at::Tensor tensor) {
    std::unique_lock lock(mutex);
    not_full.wait(lock, [&] { return std::ssize(tensors) < capacity; });
    tensors.push_back(std::move(tensor));
    lock.unlock();
    not_empty.notify_one();
  }
  std::optional<at::Tensor> receive() {
    std::unique_lock lock(mutex);
    not_empty.wait(lock, [&] { return !tensors.empty(); });
    at::Tensor tensor = std::move(tensors.front());
    tensors.pop_front();
    lock.unlock();
    not_full.notify_one();
    return tensor;
  }
  std::int64_t capacity;
  std::mutex mutex;
  std::condition_variable not_empty;
  std::condition_variable not_full;
  std::deque<at::Tensor> tensors;
};

template <class Use>
Measurements with_channel(const Request& request, Use use) {
  const std::int64_t capacity = request.number("capacity");
  if (request.contender() == "hodcart") return use(hodcart::Channel<at::Tensor>(capacity));
  return request.contender() == "oneTBB" ? use(BoundedQueue(capacity)) : use(LockedDeque(capacity));
}

Measurements channels(const Request& request) {
  const std::int64_t pairs = request.number("pairs");
  const std::int64_t each = request.number("tensors") / pairs;
  std::vector<std::array<at::Tensor, 64>> tensors(pairs);
  for (auto& own : tensors) std::ranges::generate(own, [] { return at::ones({1}); });
  return with_channel(request, [&](auto&& channel) -> Measurements {
    std::atomic<std::int64_t> received = 0;
    const double seconds = seconds_of([&] {
      std::vector<std::jthread> threads;
      for (const auto& own : tensors) {
        threads.emplace_back([&] {
          for (std::int64_t i = 0; i < each; ++i) channel.send(own[i % own.size()]);
        });
        threads.emplace_back([&] {
          std::int64_t elements = 0;
          for (std::int64_t i = 0; i < each; ++i) elements += channel.receive()->numel();
          received += elements;
        });
      }
    });
    require(received == pairs * each, "every tensor arrives");
    return {{"rate", static_cast<double>(received) / seconds}};
  });
}

Measurements idle_receiver(const Request& request) {
  return with_channel(request, [&](auto&& channel) -> Measurements {
    const at::Tensor last = at::ones({1});
    const std::jthread receiver([&] { channel.receive(); });
    const double cpu_before = cpu_seconds();
    const double seconds = seconds_of([] { std::this_thread::sleep_for(250ms); });
    const double used = cpu_seconds() - cpu_before;
    channel.send(last);
    return {{"percent", 100 * used / seconds}};
  });
}

// A batch is 8 rows of 0.5 ms each.
Measurements batch_behind_jobs(const Request& request) {
  const auto pool =
      std::make_shared<hodcart::Pool>(request.contender() == "its own work" ? 0 : workers);
  const hodcart::Loader loader(
      hodcart::make_dataset(1000, {}, [](hodcart::Row& /*row*/) { compute(500'000); }),
      {.batch_size = 8, .pool = pool});
  for (int i = 0; i < 100 && request.contender() == "hodcart"; ++i)
    pool->background().submit([] { compute(100'000'000); });
  std::vector<double> waits(21);
  for (std::size_t i = 0; i < waits.size(); ++i) {
    waits[i] =
        1e3 * seconds_of([&] { require(loader.batch(0, i).size() == 8, "a batch is whole"); });
  }
  pool->cancel();
  return {{"milliseconds", percentile(waits, 0.5)}};
}

// How much a worker that sleeps and wakes 2,000 times a second slows a product on the other core.
Measurements product_beside_trickle(const Request& request) {
  const at::Tensor matrix = at::ones({512, 512});
  return with_pool(request, [&](auto&& pool) -> Measurements {
    const std::jthread feeder([&](const std::stop_token& stop) {
      while (!stop.stop_requested() && request.contender() != "alone") {
        pool.submit([] {});
        std::this_thread::sleep_for(500us);
      }
    });
    const double seconds = seconds_of([&] {
      for (int i = 0; i < 50; ++i) require(matrix.mm(matrix).numel() > 0, "there is a product");
    });
    return {{"milliseconds", 1e3 * seconds / 50}};
  });
}

}  // namespace

Trials composing_trials() {
  return {{"loops", loops},
          {"fork_and_join", fork_and_join},
          {"channels", channels},
          {"idle_receiver", idle_receiver},
          {"batch_behind_jobs", batch_behind_jobs},
          {"product_beside_trickle", product_beside_trickle}};
}

}  // namespace bench
