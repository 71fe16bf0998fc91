#pragma once

// Each pool behind one interface, with its cheapest way to start a job. The peers have no end
// callbacks, so their results go through a queue that the driving thread empties.

#include <c10/core/thread_pool.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <hodcart/pool.hpp>
#include <taskflow/taskflow.hpp>

#include "trial.hpp"

namespace bench {

/// A chain of dependent multiplications, about a nanosecond each.
[[gnu::noinline]] inline void compute(std::int64_t steps) {
  std::uint64_t state = steps;
  for (std::int64_t i = 0; i < steps; ++i) {
    state = state * 6364136223846793005 + 1;
    asm volatile("" : "+r"(state));
  }
}

/// Leaves the cores to the workers, and wakes only a few times: each nap is at most half of the
/// time that the rest should take.
inline void sleep_until_none(const std::function<std::int64_t()>& jobs_left) {
  using Seconds = std::chrono::duration<double>;
  constexpr Seconds shortest(20e-6);
  Seconds nap = shortest;
  for (std::int64_t left = jobs_left(); left > 0;) {
    const Seconds slept(seconds_of([&] { std::this_thread::sleep_for(nap); }));
    const std::int64_t before = std::exchange(left, jobs_left());
    nap = std::clamp(slept * left / std::max<std::int64_t>(before - left, 1) / 2, shortest,
                     2 * slept);
  }
}

/// Counts jobs without a cache line that all workers write.
class alignas(128) Tally {
 public:
  void add() {
    thread_local std::pair<std::uint64_t, Slot*> own{0, nullptr};
    if (own.first != id_) own = {id_, &slots_.at(used_++)};
    own.second->count.store(own.second->count.load(std::memory_order_relaxed) + 1,
                            std::memory_order_release);
  }
  [[nodiscard]] std::int64_t sum() const {
    std::int64_t total = 0;
    for (std::size_t i = 0; i < used_; ++i)
      total += slots_[i].count.load(std::memory_order_acquire);
    return total;
  }
  void wait_for(std::int64_t jobs) const {
    sleep_until_none([&] { return jobs - sum(); });
  }

 private:
  struct alignas(128) Slot {
    std::atomic<std::int64_t> count = 0;
  };
  static inline std::uint64_t last_id_ = 0;
  std::uint64_t id_ = ++last_id_;
  std::atomic<std::size_t> used_ = 0;
  std::vector<Slot> slots_{256};
};

struct AsioPool {
  explicit AsioPool(int workers) : pool(workers) {}
  void post(auto job) { boost::asio::post(pool, std::move(job)); }
  boost::asio::thread_pool pool;
};

struct TbbPool {
  explicit TbbPool(int workers)
      : limit(tbb::global_control::max_allowed_parallelism, workers + 1), arena(workers, 0) {}
  void post(auto job) { arena.enqueue(std::move(job)); }
  tbb::global_control limit;
  tbb::task_arena arena;
};

struct TaskflowPool {
  explicit TaskflowPool(int workers) : executor(workers) {}
  void post(auto job) { executor.silent_async(std::move(job)); }
  tf::Executor executor;
};

struct C10Pool {
  explicit C10Pool(int workers) : pool(workers) {}
  void post(auto job) { pool.run(std::move(job)); }
  c10::ThreadPool pool;
};

template <class Pool>
class Peer {
 public:
  explicit Peer(int workers) : pool_(workers) {}

  void add(auto job) { pool_.post(std::move(job)); }
  void submit(auto job) { pool_.post(std::move(job)); }
  void wait(const Tally& tally, std::int64_t jobs) { tally.wait_for(jobs); }

  void add(auto job, auto& callback) {
    pool_.post([this, job = std::move(job)] {
      const std::int64_t result = job();
      const std::lock_guard lock(mutex_);
      results_.push_back(result);
    });
    if (++pending_ % 1024 == 0) run_callbacks(callback);
  }
  void wait_for_callbacks(auto& callback) {
    sleep_until_none([&] {
      run_callbacks(callback);
      return pending_;
    });
  }

  /// The driver polls a flag, which is the fastest that a result can come back.
  void round_trip(auto callback) {
    pool_.post([this] { has_ended_.store(true, std::memory_order_release); });
    for (int polls = 1; !has_ended_.load(std::memory_order_acquire); ++polls) {
      if (polls % 4096 == 0) std::this_thread::yield();
    }
    has_ended_.store(false, std::memory_order_relaxed);
    callback();
  }

 private:
  void run_callbacks(auto& callback) {
    {
      const std::lock_guard lock(mutex_);
      taken_.swap(results_);
    }
    for (const std::int64_t result : taken_) callback(result);
    pending_ -= std::ssize(taken_);
    taken_.clear();
  }

  std::int64_t pending_ = 0;
  std::vector<std::int64_t> taken_;
  alignas(128) std::mutex mutex_;
  std::vector<std::int64_t> results_;
  alignas(128) std::atomic<bool> has_ended_ = false;
  alignas(128) Pool pool_;
};

/// oneTBB at its fastest: the driving thread is one of the workers, and waits for the group after
/// every 1,000 jobs. Each result has a place of its own, so none takes a lock.
class TaskGroup {
 public:
  explicit TaskGroup(int workers) : limit_(tbb::global_control::max_allowed_parallelism, workers) {}
  TaskGroup(const TaskGroup&) = delete;
  ~TaskGroup() { group_.wait(); }

  void add(auto job) {
    group_.run(std::move(job));
    if (++unwaited_ % round == 0) group_.wait();
  }
  void submit(auto job) { group_.run(std::move(job)); }
  void wait(const Tally& /*tally*/, std::int64_t /*jobs*/) { group_.wait(); }

  void add(auto job, auto& callback) {
    group_.run([result = &results_[pending_], job = std::move(job)] { *result = job(); });
    if (++pending_ == round) wait_for_callbacks(callback);
  }
  void wait_for_callbacks(auto& callback) {
    group_.wait();
    for (std::size_t i = 0; i < pending_; ++i) callback(results_[i]);
    pending_ = 0;
  }
  void round_trip(auto /*callback*/) {
    require(false, "its wait would run the job on this thread");
  }

 private:
  static constexpr std::size_t round = 1000;
  tbb::global_control limit_;
  tbb::task_group group_;
  std::size_t unwaited_ = 0;
  std::size_t pending_ = 0;
  alignas(128) std::array<std::int64_t, round> results_{};
};

class Hodcart {
 public:
  explicit Hodcart(const hodcart::PoolOptions& options) : pool_(options) {}

  void add(auto job) { pool_.addjob(std::move(job)); }
  void submit(auto job) { pool_.submit(std::move(job)); }
  void wait(const Tally& /*tally*/, std::int64_t /*jobs*/) { pool_.synchronize(); }
  void add(auto job, auto& callback) { pool_.addjob(std::move(job), callback); }
  void wait_for_callbacks(auto& /*callback*/) { pool_.synchronize(); }
  void round_trip(auto callback) {
    pool_.addjob([] {}, callback);
    pool_.dojob();
  }

 private:
  hodcart::Pool pool_;
};

template <class Use>
Measurements with_pool(const Request& request, Use use) {
  const auto workers = static_cast<int>(request.number("workers"));
  const std::string& name = request.contender();
  if (name == "Asio") return use(Peer<AsioPool>(workers));
  if (name == "oneTBB") return use(Peer<TbbPool>(workers));
  if (name == "task_group") return use(TaskGroup(workers));
  if (name == "Taskflow") return use(Peer<TaskflowPool>(workers));
  if (name == "c10") return use(Peer<C10Pool>(workers));
  return use(Hodcart({.workers = workers, .trace = name == "traced" ? request.text("path") : ""}));
}

}  // namespace bench
