// Futures, large closures and `map`, beside oneTBB at its best.

#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>
#include <oneapi/tbb/parallel_pipeline.h>

#include <hodcart/channel.hpp>
#include <hodcart/live_batches.hpp>

#include "pools.hpp"

namespace bench {
namespace {

constexpr int workers = 2;

/// Runs `work` once to warm up, and once against the clock. It returns how many things it did.
Measurements rate_of_work(const std::function<std::int64_t()>& work) {
  const std::int64_t count = work();
  const double seconds = seconds_of([&] { require(work() == count, "the work is the same"); });
  return {{"rate", static_cast<double>(count) / seconds}};
}

// A thousand at a time. oneTBB has no futures, so its tasks write to places of their own, and one
// that has a continuation starts it.
Measurements submit_and_get(const Request& request) {
  constexpr std::int64_t rounds = 200;
  constexpr std::size_t together = 1000;
  const bool continues = request.words.contains("then");
  const auto total = [&](auto run_round) {
    std::int64_t sum = 0;
    for (std::int64_t round = 0; round < rounds; ++round) sum += run_round();
    require(sum == rounds * std::int64_t{together}, "every result arrives");
    return sum;
  };
  if (request.contender() == "hodcart") {
    hodcart::Pool pool(workers);
    std::vector<hodcart::Future<int>> futures(together);
    return rate_of_work([&] {
      return total([&] {
        for (hodcart::Future<int>& future : futures) {
          future = continues ? pool.submit([] { return 0; }).then([](int n) { return n + 1; })
                             : pool.submit([] { return 1; });
        }
        int sum = 0;
        for (hodcart::Future<int>& future : futures) sum += future.get();
        return sum;
      });
    });
  }
  const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, workers);
  tbb::task_group group;
  std::vector<int> results(together);
  return rate_of_work([&] {
    return total([&] {
      for (int& result : results) {
        if (continues) {
          group.run([&] { group.run([&result, n = 0] { result = n + 1; }); });
        } else {
          group.run([&] { result = 1; });
        }
      }
      group.wait();
      int sum = 0;
      for (int& result : results) sum += std::exchange(result, 0);
      return sum;
    });
  });
}

Measurements large_closures(const Request& request) {
  constexpr std::int64_t jobs = 200'000;
  std::vector<at::Tensor> tensors(64);
  for (at::Tensor& tensor : tensors) tensor = at::ones({1});
  return with_pool(request, [&](auto&& pool) {
    std::int64_t sum = 0;
    const auto callback = [&sum](std::int64_t result) { sum += result; };
    return rate_of_work([&] {
      for (std::size_t i = 0; i < jobs; ++i) {
        const at::Tensor* four = &tensors[4 * i % tensors.size()];
        const auto work = [](const auto& inputs, const std::string& name, const auto& numbers) {
          return inputs[3].numel() * std::ssize(name) * numbers[0];
        };
        auto closure = [work, inputs = std::array{four[0], four[1], four[2], four[3]},
                        name = std::string("a"), numbers = std::array<std::int64_t, 17>{1}] {
          return work(inputs, name, numbers);
        };
        static_assert(sizeof(closure) >= 200);
        pool.add(std::move(closure), callback);
      }
      pool.wait_for_callbacks(callback);
      require(std::exchange(sum, 0) == jobs, "every callback gets its job's result");
      return jobs;
    });
  });
}

Measurements map_elements(const Request& request) {
  const std::int64_t count = request.number("elements");
  const auto work = [steps = request.number("steps")](std::int64_t element) {
    if (steps > 0) compute(steps);
    return element;
  };
  std::int64_t next = 0;
  const auto take = [&](std::int64_t result) {
    require(result == next++, "results come in order");
  };
  if (request.contender() == "hodcart") {
    hodcart::Pool pool(workers);
    return rate_of_work([&] {
      for (const std::int64_t result : pool.map(std::views::iota(std::int64_t{0}, count), work))
        take(result);
      return std::exchange(next, 0);
    });
  }
  const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, workers);
  return rate_of_work([&] {
    std::int64_t given = 0;
    const auto give = [&](tbb::flow_control& flow) {
      if (given == count) flow.stop();
      return given++;
    };
    tbb::parallel_pipeline(
        request.number("tokens"),
        tbb::make_filter<void, std::int64_t>(tbb::filter_mode::serial_in_order, give) &
            tbb::make_filter<std::int64_t, std::int64_t>(tbb::filter_mode::parallel, work) &
            tbb::make_filter<std::int64_t, void>(tbb::filter_mode::serial_in_order, take));
    return std::exchange(next, 0);
  });
}

Measurements drain_futures(const Request& request) {
  const std::int64_t count = request.number("futures");
  hodcart::Pool pool(workers);
  return rate_of_work([&] {
    std::vector<hodcart::Future<int>> futures(count);
    for (hodcart::Future<int>& future : futures)
      future = pool.submit([] { return compute(200), 1; });
    std::int64_t sum = 0;
    for (std::int64_t i = 0; i < count; ++i) sum += futures[hodcart::wait_any(futures)].get();
    return sum;
  });
}

// The pairs are only received, and the Dicts are also copied into batches. An actor makes a tensor
// for each example, unless the request has them made beforehand.
Measurements live_examples(const Request& request) {
  constexpr std::int64_t count = 256 * 1024;
  std::vector<at::Tensor> rows(4096);
  for (at::Tensor& row : rows) row = at::ones({8});
  const auto feed = [&](const auto& channel, auto example) {
    return std::jthread([&, example] {
      const bool are_ready_made = request.words.contains("ready_made");
      for (std::size_t i = 0; i < count; ++i) {
        if (are_ready_made) {
          channel.send(example(rows[i % rows.size()]));
        } else {
          const at::Tensor row = at::empty({8});
          std::fill_n(row.mutable_data_ptr<float>(), 8, 1);
          channel.send(example(row));
        }
      }
      channel.close();
    });
  };
  return rate_of_work([&] {
    std::int64_t sum = 0;
    if (request.contender() == "hodcart") {
      const hodcart::Channel<hodcart::Dict> channel(1024);
      const auto actor =
          feed(channel, [](const at::Tensor& x) { return hodcart::Dict{{"x", x}, {"y", 1}}; });
      for (const hodcart::Batch& batch :
           batches(channel, {{"x", at::kFloat, {8}}, {"y", at::kLong, {}}}, {.batch_size = 256})) {
        sum += batch["y"].sum().item<std::int64_t>();
      }
    } else {
      const hodcart::Channel<std::pair<at::Tensor, int>> channel(1024);
      const auto actor = feed(channel, [](const at::Tensor& x) { return std::pair(x, 1); });
      while (const auto example = channel.receive()) sum += example->second;
    }
    require(sum == count, "every example arrives");
    return sum;
  });
}

}  // namespace

Trials future_trials() {
  return {{"submit_and_get", submit_and_get},
          {"large_closures", large_closures},
          {"map_elements", map_elements},
          {"drain_futures", drain_futures},
          {"live_examples", live_examples}};
}

}  // namespace bench
