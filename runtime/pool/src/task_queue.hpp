#pragma once

// The queues of Tasks, each with one producer. A fixed ring, which takes no lock and allocates
// nothing, stands in front of a locked list that is used only while the ring is full.

#include <boost/lockfree/spsc_queue.hpp>
#include <deque>
#include <hodcart/detail/mutex.hpp>
#include <hodcart/detail/ring.hpp>
#include <hodcart/detail/task.hpp>
#include <thread>

namespace hodcart::detail {

/// For many consumers. A push is sequentially consistent, and so is `has_task`.
class SharedTaskRing {
 public:
  using Position = Ring<Task>::Position;

  explicit SharedTaskRing(std::size_t capacity) : ring_(capacity) {}

  bool push(Task& task) {
    return ring_.push_alone([&](void* place) { ::new (place) Task(std::move(task)); });
  }
  /// Workers collide only over tiny jobs, which one of them runs faster than several.
  template <class Use>
  bool consume(Use use, Position end = Ring<Task>::closed) {
    const auto take = [&](Task& task) {
      // The driver has just raised its count, which the job's end will lower.
      if (const void* owned = task.first_owned()) prefetch_to_write(owned);
      use(task);
    };
    return ring_.pop(take, end, [] { std::this_thread::yield(); });
  }
  [[nodiscard]] bool has_task() const { return ring_.seems_readable(); }
  [[nodiscard]] Position end() const { return ring_.end(); }

 private:
  Ring<Task> ring_;
};

/// For one consumer. It orders a push before `has_task` only by release and acquire.
class PrivateTaskRing {
 public:
  explicit PrivateTaskRing(std::size_t capacity) : ring_(capacity) {}

  bool push(Task& task) {
    // Before Boost 1.86, only a range can be moved in.
    const auto first = std::make_move_iterator(&task);
    return ring_.push(first, first + 1) != first;
  }
  template <class Use>
  bool consume(Use use) {
    return ring_.consume_one([&](auto&& slot) {
      next_ = &slot + 1;
      use(slot.task);
    });
  }
  /// It passes the two indices between the cores once, and not for each task. Returns how many.
  template <class Use>
  std::size_t consume_all(Use use) {
    return ring_.consume_all([&](auto&& slot) {
      __builtin_prefetch(&slot + tuning::slots_ahead);
      use(slot.task);
    });
  }
  /// For a side that is polling anyway: these fetch the lines that its next call will need.
  void warm_producer() const { asm volatile("" : : "r"(ring_.write_available())); }
  void warm_consumer() const {
    __builtin_prefetch(next_);
    asm volatile("" : : "r"(ring_.read_available()));
  }
  [[nodiscard]] bool has_task() const { return ring_.read_available() != 0; }

 private:
  struct alignas(cache_line_pair) Slot {
    Slot() = default;
    Slot(Task&& moved) : task(std::move(moved)) { prefetch_to_write(this + tuning::slots_ahead); }
    Slot(Slot&&) noexcept = default;
    Slot& operator=(Slot&& other) noexcept {  // The queue asks for it.
      task.reset();
      task.take(other.task);
      return *this;
    }

    Task task;
  };

  boost::lockfree::spsc_queue<Slot> ring_;
  alignas(cache_line_pair) const Slot* next_ = nullptr;  // The consumer's guess.
};

/// Makes a ring unbounded. Tasks keep their order, because the producer leaves the ring alone while
/// the overflow holds any. tests/model/ring.pml checks this.
template <class TaskRing>
class TaskQueue {
 public:
  explicit TaskQueue(std::size_t capacity) : ring_(capacity) {}

  /// If it throws, the task is untouched.
  void push(Task& task) {
    if (is_overflowing_.load() || !ring_.push(task)) push_overflow(task);
  }

  /// Gives the first task to `use`, which must not throw. No lock is held meanwhile.
  template <class Use>
  bool consume(Use use) {
    return ring_.consume(use) || (is_overflowing_.load() && consume_overflow(use));
  }
  /// `task` must be empty.
  bool pop(Task& task) {
    return consume([&](Task& first) { task.take(first); });
  }

  [[nodiscard]] bool has_task() const { return is_overflowing_.load() || ring_.has_task(); }

  /// Its tasks come before those of the overflow.
  [[nodiscard]] TaskRing& ring() { return ring_; }

  /// For a shared ring: `pop`, but only of a task that lay before `end` or is older than `era`.
  [[nodiscard]] auto end() const { return ring_.end(); }
  bool pop_old(Task& task, SharedTaskRing::Position end, std::uint32_t era) {
    if (ring_.consume([&](Task& first) { task.take(first); }, end)) return true;
    const Lock lock(mutex_);
    if (overflow_.empty() || !is_before(overflow_.front().origin.era, era)) return false;
    take_overflow(task);
    return true;
  }

 private:
  [[gnu::noinline]] void push_overflow(Task& task) {
    const Lock lock(mutex_);
    overflow_.push_back(std::move(task));
    is_overflowing_.store(true);
  }

  template <class Use>
  [[gnu::noinline]] bool consume_overflow(Use use) {
    Task task;
    {
      const Lock lock(mutex_);
      // The ring may have filled up since the first look.
      if (!ring_.consume([&](Task& first) { task.take(first); })) {
        if (overflow_.empty()) return false;
        take_overflow(task);
      }
    }
    use(task);
    return true;
  }

  void take_overflow(Task& task) HODCART_REQUIRES(mutex_) {
    task.take(overflow_.front());
    overflow_.pop_front();
    if (overflow_.empty()) is_overflowing_.store(false);
  }

  TaskRing ring_;
  alignas(cache_line_pair) std::atomic<bool> is_overflowing_ = false;  // Changed under mutex_.
  Mutex mutex_;
  std::deque<Task> overflow_ HODCART_GUARDED_BY(mutex_);
};

}  // namespace hodcart::detail
