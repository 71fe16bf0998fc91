#pragma once

// How workers and the driver go to sleep and are woken.
//
// Every sleep is one handshake. The waker publishes its news and then looks for sleepers; the
// sleeper announces itself and then looks for news. With a full fence between each one's two steps,
// at least one of them sees the other. Wakers are on the fast path, so the sleeper pays for both
// fences: its `heavy_fence` makes the kernel run a fence on every thread of the process, and the
// waker's `light_fence` only stops the compiler.
//
// Workers are busy, searching or asleep. No task is left waiting beside a sleeping worker:
//
// 1. A producer that sees no sleeper does nothing. A worker that announces itself later looks at
//    the queues after its heavy fence, sees the task, and goes back to searching.
// 2. A producer that sees a sleeper runs a full fence and looks for a searcher. With none, it wakes
//    a worker, which counts as searching from that moment.
// 3. With one, it does nothing, and the duty passes to the searchers. The last to stop does so
//    after the producer's look, and then reads the queues: on its way to sleep it sees the task as
//    in 1, and on its way to another task it wakes a worker as in 2.
// 4. A task for one worker wakes that worker, whoever is searching.
// 5. A worker watches the mailbox from when it takes a mailed task until it sleeps or takes one of
//    another kind. In 2, the driver leaves a task in the mailbox to a watcher, if there is one. A
//    watcher that stops looks there, and acts as the producer of what it finds. So a round trip
//    need not change the count of searchers.
//
// tests/model holds both handshakes for the Spin model checker. Change them together.

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "queues.hpp"

namespace hodcart::detail {

class Fences {
 public:
  Fences();
  void light() const {
    if (is_asymmetric_) {
      std::atomic_signal_fence(std::memory_order_seq_cst);
    } else {
      full();
    }
  }
  void heavy() const;
  static void full();

 private:
  bool is_asymmetric_;  // False where the kernel or a sandbox refuses membarrier.
};

class WorkerSleep {
 public:
  explicit WorkerSleep(int workers);

  /// For producers, after publishing a task.
  void notify_any() {
    fences_.light();
    if (sleeping_.load(std::memory_order_relaxed) != 0) wake_unless_searching();
  }
  void notify(int worker) {
    fences_.light();
    if (beds_[worker].occupied.load(std::memory_order_relaxed)) wake(worker);
  }

  void notify_of_mail() {
    fences_.light();
    if (sleeping_.load(std::memory_order_relaxed) == 0) return;
    Fences::full();
    if (watching_.load() == 0) wake_unless_searching();
  }

  void start_watching() { watching_.fetch_add(1); }

  template <class Check>
  void stop_watching(Check has_mail) {
    watching_.fetch_sub(1);
    Fences::full();
    if (has_mail()) notify_any();
  }

  void start_searching() { searching_.fetch_add(1); }

  template <class Check>
  void stop_searching(Check has_shared_task) {
    if (searching_.fetch_sub(1) != 1 || sleeping_.load() == 0) return;
    Fences::full();
    if (has_shared_task()) wake_unless_searching();
  }

  /// For a searching worker, which is searching again when this returns.
  template <class Check>
  void sleep(int worker, Check has_news) {
    announce(worker);
    fences_.heavy();
    if (has_news()) {
      wake(worker);
    } else {
      block(worker);
    }
  }

 private:
  struct alignas(apart) Bed {
    std::atomic<bool> occupied = false;  // Changed under mutex_.
    std::condition_variable alarm;
  };

  void announce(int worker);
  void block(int worker);
  void wake(int worker);
  void wake_unless_searching();
  void rouse(int worker, std::unique_lock<std::mutex> lock);

  Fences fences_;
  std::vector<Bed> beds_;
  std::atomic<int> sleeping_ = 0;  // The size of sleepers_.
  std::atomic<int> watching_ = 0;
  alignas(apart) std::atomic<int> searching_ = 0;
  alignas(apart) std::mutex mutex_;
  std::vector<int> sleepers_;  // Guarded by mutex_. The last has the warmest cache.
};

/// The driver either sleeps, and any end wakes it, or dozes. A doze lets ends pile up, so that the
/// driver does not take a core from the workers for each one. It has a timeout and needs no fence.
class alignas(apart) DriverSleep {
 public:
  enum class Depth : std::uint8_t { awake, dozing, asleep };

  /// For workers, after publishing an end. Returns the depth that the driver is left at.
  Depth notify_end() {
    fences_.light();
    const Depth depth = depth_.load(std::memory_order_relaxed);
    if (depth != Depth::asleep) return depth;
    wake();
    return Depth::awake;
  }
  void end_doze() {
    if (depth_.load(std::memory_order_relaxed) == Depth::dozing) wake();
  }

  template <class Check>
  void wait(Depth depth, Check has_news) {
    depth_.store(depth);
    if (depth == Depth::asleep) fences_.heavy();
    if (!has_news()) block(depth);
    depth_.store(Depth::awake, std::memory_order_relaxed);
  }

 private:
  void block(Depth depth);
  void wake();

  Fences fences_;
  std::atomic<Depth> depth_ = Depth::awake;
  alignas(apart) std::mutex mutex_;
  std::condition_variable alarm_;
};

}  // namespace hodcart::detail
