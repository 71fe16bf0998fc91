#include <ATen/ops/ones.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include <boost/unordered/unordered_flat_map.hpp>
#include <hodcart/files.hpp>
#include <hodcart/pickle.hpp>
#include <hodcart/pool.hpp>
#include <latch>
#include <shared_mutex>
#include <thread>

#include "round_trips.hpp"
#include "study.hpp"

namespace bench {
namespace {

using hodcart::Value;

constexpr int hash_entries = 1'000'000;

const hodcart::Hash& large_hash() {
  static const hodcart::Hash hash = [] {
    const hodcart::Hash made;
    for (int i = 0; i < hash_entries; ++i) made.set(i, "entry " + std::to_string(i));
    return made;
  }();
  return hash;
}

hodcart::List tensors_for(const Request& request) {
  hodcart::List tensors;
  while (std::ssize(tensors) < request.number("tensors"))
    tensors.push_back(at::ones({request.number("bytes")}, at::kByte));
  return tensors;
}

// What a job makes of its value: the entries of a table, or the last byte of each tensor.
std::int64_t digest(const Value& value) {
  if (value.kind() == Value::Kind::hash) return std::ssize(value.as<hodcart::Hash>());
  if (value.kind() == Value::Kind::dict) return std::ssize(value.as<hodcart::Dict>());
  std::int64_t sum = 0;
  for (const Value& element : value.as<hodcart::List>()) {
    const auto tensor = element.as<at::Tensor>();
    sum += tensor.const_data_ptr<std::uint8_t>()[tensor.numel() - 1];
  }
  return sum;
}

std::int64_t digest_pickled(const std::vector<char>& bytes) {
  const c10::IValue value = torch::jit::pickle_load(bytes);
  if (value.isGenericDict()) return std::ssize(value.toGenericDict());
  return digest(hodcart::from_ivalue(value));
}

// The workers wait until all jobs are queued, or the peak would follow the race between them and
// the driver. Small values need many jobs to show beside the size of a page.
double peak_kib_of_a_job(const Request& request,
                         const std::function<void(hodcart::Pool&)>& add_to) {
  constexpr std::int64_t enough_bytes = 32 << 20;
  constexpr std::int64_t most_jobs = 8192;
  const std::int64_t bytes = request.contender() == "pointer" ? 1
                             : request.words.contains("hash")
                                 ? enough_bytes
                                 : request.number("bytes") * request.number("tensors");
  const std::int64_t jobs = std::clamp<std::int64_t>(enough_bytes / bytes, 1, most_jobs);

  const auto workers = static_cast<int>(request.number("workers"));
  std::latch are_held(workers);
  std::latch are_queued(1);
  hodcart::Pool pool({.workers = workers, .capacity = 2 * most_jobs});
  for (int i = 0; i < workers; ++i) {
    pool.worker(i).addjob([&] {
      are_held.count_down();
      are_queued.wait();
    });
  }
  are_held.wait();
  const double peak = peak_mib_of([&] {
    for (std::int64_t i = 0; i < jobs; ++i) add_to(pool);
    are_queued.count_down();
    pool.synchronize();
  });
  return 1024 * peak / static_cast<double>(jobs);
}

Measurements hand_over(const Request& request) {
  static std::map<std::string, std::pair<Value, c10::IValue>> values;
  const std::string& way = request.contender();
  const bool is_pickled = way == "jit::pickle_save";
  Value& value = values[request.text("case")].first;
  c10::IValue& ivalue = values[request.text("case")].second;
  if (value.is_none()) {
    value = request.words.contains("hash") ? Value(large_hash()) : tensors_for(request);
    if (is_pickled) ivalue = hodcart::to_ivalue(value);
  }
  const std::int64_t expected = digest(value);
  const auto check = [expected](std::int64_t result) {
    require(result == expected, "the job sees the value");
  };

  const auto add_to = [&](hodcart::Pool& pool) {
    if (way == "pointer") return pool.addjob(hodcart::job(digest, value), check);
    if (way == "copy") return pool.addjob(hodcart::job(digest, hodcart::copy(value)), check);
    if (is_pickled)
      return pool.addjob(hodcart::job(digest_pickled, torch::jit::pickle_save(ivalue)), check);
    pool.addjob([bytes = hodcart::serialize(value)] { return digest(hodcart::deserialize(bytes)); },
                check);
  };

  const auto workers = static_cast<int>(request.number("workers"));
  if (request.words.contains("memory")) return {{"peak", peak_kib_of_a_job(request, add_to)}};

  // Every way but the pointer holds a copy for each pending job, and so gets a short queue.
  hodcart::Pool pool({.workers = workers, .capacity = way == "pointer" ? 0 : 4 * workers});
  const hodcart::cli::Pinning pinning;
  pinning.pin_workers(pool);
  warm_for_copies(request);
  constexpr double seconds_each = 0.008;
  const std::vector<double> trips = hodcart::cli::time_trips(seconds_each, [&] {
    add_to(pool);
    pool.dojob();
  });
  const std::size_t jobs = std::max<std::size_t>(trips.size(), 2);
  const auto stream = [&] {
    for (std::size_t i = 0; i < jobs; ++i) add_to(pool);
    pool.synchronize();
  };
  return {{"median", percentile(trips, 0.5)},
          {"p99", percentile(trips, 0.99)},
          {"rate", static_cast<double>(jobs) / seconds_of(stream)}};
}

Measurements pack_tensor(const Request& request) {
  const at::Tensor tensor = at::ones({request.number("bytes")}, at::kByte);
  const std::int64_t repeats = request.number("repeats");
  const bool clones = request.contender() == "clone()";
  const auto mode =
      request.contender().starts_with("share") ? hodcart::Handoff::share : hodcart::Handoff::copy;
  std::int64_t sum = 0;
  const double seconds = seconds_of([&] {
    for (std::int64_t i = 0; i < repeats; ++i) {
      const at::Tensor got =
          clones ? tensor.clone()
                 : std::get<0>(hodcart::unpack<at::Tensor>(hodcart::pack(mode, tensor)));
      sum += got.const_data_ptr<std::uint8_t>()[tensor.numel() - 1];
    }
  });
  require(sum == repeats, "the reader sees the tensor");
  return {{"microseconds", 1e6 * seconds / static_cast<double>(repeats)}};
}

// The same 16 flat maps as in a Hash, each behind a `shared_mutex`.
struct LockedMap {
  LockedMap() {
    for (int i = 0; i < hash_entries; ++i) set(i, "entry " + std::to_string(i));
  }
  std::optional<Value> get(std::int64_t key) const {
    Shard& shard = shards[key % shards.size()];
    const std::shared_lock lock(shard.mutex);
    const auto found = shard.map.find(key);
    return found == shard.map.end() ? std::nullopt : std::optional(found->second);
  }
  void set(std::int64_t key, Value value) const {
    Shard& shard = shards[key % shards.size()];
    const std::lock_guard lock(shard.mutex);
    shard.map[key] = std::move(value);
  }

  struct alignas(128) Shard {
    std::shared_mutex mutex;
    alignas(64) boost::unordered_flat_map<std::int64_t, Value> map;
  };
  mutable std::array<Shard, 16> shards;
};

Measurements look_up(const Request& request) {
  constexpr std::int64_t each = 1'500'000;
  const std::int64_t threads = request.number("threads");
  const std::int64_t reads_per_write = request.number("reads_per_write");
  const auto measure = [&](const auto& table) -> Measurements {
    std::atomic<std::int64_t> found = 0;
    const auto read = [&](std::uint64_t state) {
      std::int64_t own = 0;
      const auto any_key = [&] {
        state = state * 6364136223846793005 + 1442695040888963407;
        return static_cast<std::int64_t>((state >> 33) % hash_entries);
      };
      for (std::int64_t i = 1, next_write = reads_per_write; i <= each; ++i) {
        own += table.get(any_key())->kind() == Value::Kind::string;
        if (i != next_write) continue;
        table.set(any_key(), "written over");
        next_write += reads_per_write;
      }
      found += own;
    };
    const double seconds = seconds_of([&] {
      std::vector<std::jthread> readers(threads);
      for (std::int64_t i = 0; i < threads; ++i) readers[i] = std::jthread(read, i);
    });
    require(found == threads * each, "every key is found");
    return {{"rate", static_cast<double>(threads * each) / seconds}};
  };
  if (request.contender().starts_with("Hash")) return measure(large_hash());
  static const LockedMap locked;
  return measure(locked);
}

Measurements checkpoint_stall(const Request& request) {
  const hodcart::List state = tensors_for(request);
  hodcart::Pool saver(1);
  std::vector<at::Tensor> clones;
  warm_free_memory(request.number("tensors") * request.number("bytes") * 5 / 4);
  const double seconds = seconds_of([&] {
    if (request.contender() == "hodcart") {
      return saver.addjob(hodcart::job(
          [](const Value& copy, const std::string& path) { hodcart::save(copy, path); },
          hodcart::copy(state), request.text("path")));
    }
    for (const Value& tensor : state) clones.push_back(tensor.as<at::Tensor>().clone());
  });
  saver.synchronize();
  require(digest(clones.empty() ? hodcart::load(request.text("path")) : clones) == digest(state),
          "the state is whole");
  return {{"milliseconds", 1e3 * seconds}};
}

}  // namespace

Trials handoff_trials() {
  return {{"hand_over", hand_over},
          {"pack_tensor", pack_tensor},
          {"look_up", look_up},
          {"checkpoint_stall", checkpoint_stall}};
}

}  // namespace bench
