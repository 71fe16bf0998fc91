// stress SEED SECONDS: random mixes of all that a pool can do, checked against a ledger.

#include <ATen/ops/ones.h>
#include <unistd.h>

#include <hodcart/channel.hpp>
#include <hodcart/ipc.hpp>
#include <hodcart/loader.hpp>
#include <iostream>
#include <thread>

#include "loader/blocked.hpp"
#include "stress/resident.hpp"

using namespace hodcart;

namespace {

std::uint64_t round_seed = 0;

void require(bool condition, const char* what) {
  if (condition) return;
  std::cerr << "the round with seed " << round_seed << " broke the rule: " << what << '\n';
  std::abort();
}

struct Thrown {};

/// What became of each job of a round.
struct Ledger {
  struct Entry {
    std::atomic<int> runs = 0;
    int callbacks = 0;
    bool expects_callback = false;
  };
  static constexpr int most_jobs = 20'000;

  Entry* open() {
    const int index = opened++;
    return index < most_jobs ? &entries[index] : nullptr;
  }

  std::vector<Entry> entries = std::vector<Entry>(most_jobs);
  std::atomic<int> opened = 0;
  std::atomic<int> thrown = 0;
  std::atomic<int> reported = 0;
  std::atomic<bool> was_cancelled = false;
  const at::Tensor tensor = at::ones({1});
};

class Round {
 public:
  Round(Ledger& ledger, Random& random)
      : ledger_(ledger),
        random_(random),
        pool_(std::make_shared<Pool>(
            PoolOptions{.workers = std::array{0, 1, 2, 2, 4, 16}.at(random.integer(0, 6)),
                        .capacity = std::array{1, 3, 64, 0}.at(random.integer(0, 4))})),
        raw_pool_(*pool_),
        cancels_(random.bernoulli(0.3)) {}
  ~Round() { pool_.reset(); }

  /// Returns how many jobs the pool says it dropped, unless it was destroyed without `terminate`.
  std::optional<std::int64_t> play() {
    // A failure that nobody collects is printed, so only rounds that terminate have any.
    const bool terminates = throws_ = random_.bernoulli(0.7);
    {
      const std::jthread outsider([this, own = Random(random_())]() mutable {
        for (std::int64_t left = own.integer(0, 200); left > 0; --left) submit(own, 0);
      });
      for (std::int64_t left = random_.integer(1, 300); left > 0; --left) act();
    }
    if (terminates) {
      collecting([&] { pool_->terminate(); });
      return pool_->stats().cancelled;
    }
    if (random_.bernoulli()) throw Thrown();
    return std::nullopt;
  }

 private:
  void act() {
    const std::int64_t choice = random_.integer(0, 100);
    if (choice < 50) {
      for (std::int64_t left = choice < 3 ? 1500 : 1; left > 0; --left) add(2);
    } else if (choice < 68) {
      submit(random_, 0);
    } else if (choice < 74) {
      compose(random_);
    } else if (choice < 75) {
      random_.bernoulli(0.8) ? pass_through_channel() : pass_through_inbox();
    } else if (choice < 88) {
      collecting([&] { pool_->dojob(); });
    } else if (choice < 90) {
      add_one_at_a_time();
    } else if (choice < 93) {
      collecting([&] { pool_->synchronize(); });
    } else if (choice < 96) {
      const auto until =
          std::chrono::steady_clock::now() + std::chrono::microseconds(random_.integer(0, 80));
      while (std::chrono::steady_clock::now() < until) continue;  // Workers are going to sleep.
    } else if (choice < 97) {
      random_.bernoulli(0.7) ? read_part_of_an_epoch() : stream_a_mix();
    } else {
      maybe_cancel();
    }
  }

  void add_one_at_a_time() {
    for (std::int64_t left = random_.integer(1, 100); left > 0; --left) {
      while (pool_->hasjob()) collecting([&] { pool_->dojob(); });
      if (random_.bernoulli(0.1)) submit(random_, 0);
      add(2);
      if (random_.bernoulli(0.02)) maybe_cancel();
    }
  }

  void maybe_cancel() {
    if (!cancels_) return;
    ledger_.was_cancelled = true;
    raw_pool_.cancel();
  }

  void maybe_throw(bool wanted) {
    if (!wanted || !throws_) return;
    ++ledger_.thrown;
    throw Thrown();
  }

  void collecting(const std::function<void()>& driver_call) {
    try {
      driver_call();
    } catch (const JobError& error) {
      ledger_.reported += static_cast<int>(error.failures().size());
    }
  }

  auto job_for(Ledger::Entry* entry, std::uint64_t seed, int depth, bool fails) {
    return [this, entry, seed, depth, fails, tensor = ledger_.tensor] {
      ++entry->runs;
      Random own(seed);
      if (depth < 3 && own.bernoulli(0.05)) submit(own, depth + 1);
      if (depth < 3 && own.bernoulli(0.005)) compose(own);
      if (own.bernoulli(0.0005)) maybe_cancel();
      maybe_throw(fails);
      return tensor;
    };
  }

  void add(int callback_depth) {
    Ledger::Entry* entry = ledger_.open();
    if (entry == nullptr) return;
    const bool fails = throws_ && random_.bernoulli(0.005);
    const auto job = job_for(entry, random_(), 0, fails);
    if (random_.bernoulli(0.3)) return pool_->addjob(job);
    entry->expects_callback = !fails;
    const auto callback = [this, entry, callback_depth](const at::Tensor& /*result*/) {
      ++entry->callbacks;
      if (callback_depth > 0 && random_.bernoulli(0.1)) add(callback_depth - 1);
      maybe_throw(random_.bernoulli(0.005));
    };
    if (random_.bernoulli(0.8)) return pool_->addjob(job, callback);
    pool_->worker(static_cast<int>(random_.integer(0, std::max(pool_->workers(), 1))))
        .addjob(job, callback);
  }

  void submit(Random& random, int depth) {
    Ledger::Entry* entry = ledger_.open();
    if (entry == nullptr) return;
    const auto job = job_for(entry, random(), depth, random.bernoulli(0.01));
    Future<at::Tensor> future =
        random.bernoulli(0.1) ? raw_pool_.background().submit(job) : raw_pool_.submit(job);
    if (cancels_ && random.bernoulli(0.05)) {
      ledger_.was_cancelled = true;
      future.cancel();
    }
    if (random.bernoulli(0.6)) return;
    if (random.bernoulli(0.1)) future.wait_for(std::chrono::microseconds(random.integer(0, 60)));
    try {
      require(future.get().is_same(ledger_.tensor) && entry->runs == 1, "a result means a run");
    } catch (const JobCancelled&) {
      require(entry->runs == 0, "a cancelled job has not run");
    } catch (const Thrown&) {
      ++ledger_.reported;
    }
  }

  void compose(Random& random) {
    std::atomic<std::int64_t> covered = 0;
    const std::int64_t size = random.integer(1, 200);
    bool is_cancelled = false;
    try {
      std::vector<Future<std::int64_t>> parts(random.integer(1, 5));
      for (Future<std::int64_t>& part : parts) {
        part = raw_pool_.submit([tensor = ledger_.tensor] { return tensor; })
                   .then([](const at::Tensor& tensor) { return tensor.numel(); });
      }
      const std::size_t count = parts.size();
      if (random.bernoulli()) require(parts[wait_any(parts)].ready(), "wait_any finds an end");
      auto all = when_all(std::move(parts)).then([](const std::vector<std::int64_t>& ones) {
        return ones;
      });
      is_cancelled = random.bernoulli(0.2);
      if (is_cancelled) all.cancel();
      require(all.get() == std::vector<std::int64_t>(count, 1), "results pass along");
      raw_pool_.parallel_for(0, size,
                             [&](std::int64_t begin, std::int64_t end) { covered += end - begin; });
      require(covered == size, "a loop that returns is whole");
    } catch (const JobCancelled&) {
      require(is_cancelled || ledger_.was_cancelled, "only a cancel drops jobs");
    }
  }

  void pass_through_channel() {
    const Channel<at::Tensor> channel(random_.integer(1, 5));
    std::atomic<int> in_transit = 0;
    {
      const auto send = [&] {
        while (channel.send(ledger_.tensor)) ++in_transit;
      };
      const auto receive = [&] {
        while (!channel.drained())
          in_transit -= channel.receive_for(std::chrono::microseconds(50)) ? 1 : 0;
      };
      const std::array threads{std::jthread(send), std::jthread(send), std::jthread(receive)};
      for (std::int64_t left = random_.integer(0, 100); left > 0; --left)
        in_transit -= channel.receive() ? 1 : 0;
      channel.close();
    }
    require(in_transit == 0, "what a channel takes is received once");
  }

  void pass_through_inbox() {
    const std::string name = "stress-" + std::to_string(getpid());
    const Inbox inbox(name);
    const at::Tensor shared = shared_empty({1}).fill_(1);
    std::atomic<int> in_transit = 0;
    const auto send = [&](const Outbox& outbox, const at::Tensor& tensor) {
      try {
        for (;; ++in_transit) outbox.send(tensor);
      } catch (const Error&) {
        return;  // The inbox has closed.
      }
    };
    const std::int64_t wanted = random_.integer(1, 50);
    const Outbox first(name, {.capacity = random_.integer(1, 5)});
    const Outbox second(name, {.capacity = 2});
    {
      const std::jthread copying(send, std::cref(first), ledger_.tensor);
      const std::jthread sharing(send, std::cref(second), shared);
      for (std::int64_t count = 1; const std::optional<Value> got = inbox.receive(); ++count) {
        require(got->as<at::Tensor>().item<int>() == 1, "a message is whole");
        --in_transit;
        if (count == wanted) inbox.close();
      }
    }
    require(in_transit == 0, "what an outbox takes is received once");
  }

  void stream_a_mix() {
    const auto blocked = std::make_shared<testing::Blocked>(testing::Indices(40, 3), 400);
    std::shared_ptr<Dataset> source = concat({blocked});
    const PassOptions on_workers{.workers = static_cast<int>(random_.integer(0, 3))};
    if (random_.bernoulli(0.2)) {
      const auto copy = [](const Example& in, Row& out) {
        out.span<std::int64_t>(0)[0] = in.integer("index");
      };
      source = with_fields(
          filter(source, [](const Example&) { return true; }, on_workers), source->fields(), copy);
    }
    if (random_.bernoulli(0.02)) source = cached(source, on_workers);
    if (random_.bernoulli(0.2)) source = zip({source, rename_fields(blocked, {{"index", "twin"}})});
    if (random_.bernoulli()) source = mix({{source}});
    const Loader loader(source,
                        {.batch_size = random_.integer(1, 12),
                         .order = source->changes_with_epoch() ? Order::shuffled : Order::streamed,
                         .seed = random_(),
                         .pool = pool_,
                         .lanes = random_.integer(1, 5)});
    std::vector<bool> is_seen(blocked->size());
    for (const Batch& batch : loader.epoch(0)) {
      for (const std::int64_t index : testing::elements(batch["index"])) {
        require(!is_seen.at(index), "a pass gives each example once");
        is_seen[index] = true;
      }
      if (random_.bernoulli(0.05)) maybe_cancel();
      if (random_.bernoulli(0.05)) return;
    }
    require(std::ranges::count(is_seen, false) == 0, "a pass gives every example");
  }

  void read_part_of_an_epoch() {
    const Loader loader(testing::numbered(40),
                        {.batch_size = random_.integer(1, 12), .pool = pool_});
    std::int64_t next = 0;
    for (const Batch& batch : loader.epoch(0)) {
      for (const std::int64_t index : testing::elements(batch["index"]))
        require(index == next++, "rows are in order");
      if (random_.bernoulli(0.2)) break;
    }
  }

  Ledger& ledger_;
  Random& random_;
  std::shared_ptr<Pool> pool_;
  Pool& raw_pool_;  // For jobs, which still run while pool_ is being reset.
  const bool cancels_;
  bool throws_ = false;
};

/// Returns the number of jobs.
int checked_round(std::uint64_t seed) {
  constexpr unsigned longest_round = 300;
  alarm(longest_round);  // A hang ends the process.
  Random random(round_seed = seed);
  Ledger ledger;
  std::optional<std::int64_t> dropped;
  try {
    dropped = Round(ledger, random).play();
  } catch (const Thrown&) {
    dropped.reset();
  }

  const int jobs = std::min<int>(ledger.opened, Ledger::most_jobs);
  int never_ran = 0;
  for (const Ledger::Entry& entry : std::span(ledger.entries).first(jobs)) {
    never_ran += entry.runs == 0 ? 1 : 0;
    require(entry.runs <= 1 && entry.callbacks <= entry.runs, "nothing runs twice");
    require(!dropped || entry.callbacks == (entry.expects_callback ? entry.runs.load() : 0),
            "terminate runs every callback");
  }
  require(never_ran == 0 || ledger.was_cancelled, "only a cancel drops jobs");
  require(never_ran <= dropped.value_or(never_ran), "every dropped job is counted");
  require(ledger.reported == ledger.thrown, "every failure is reported once");
  require(ledger.tensor.use_count() == 1, "every reference is released");
  return jobs;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return std::cerr << "usage: stress SEED SECONDS\n", 2;
  std::uint64_t seed = std::stoull(argv[1]);
  const std::chrono::duration<double> tenth(std::stod(argv[2]) / 10);
  const auto start = std::chrono::steady_clock::now();
  std::int64_t jobs = 0;
  for (int part = 1; part <= 10; ++part) {
    do {
      jobs += checked_round(seed++);
    } while (std::chrono::steady_clock::now() - start < part * tenth);
    std::cout << part << "0%: " << jobs << " jobs, up to seed " << seed << ", "
              << testing::resident_mib() << " MiB\n"
              << std::flush;
  }
}
