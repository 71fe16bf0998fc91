#pragma once

// The queues of Tasks. Each is a fixed ring that takes no lock and allocates nothing, in front of a
// locked list that is used only while the ring is full.

#include <array>
#include <atomic>
#include <bit>
#include <boost/align/align_up.hpp>
#include <cstdlib>
#include <deque>
#include <hodcart/detail/task.hpp>
#include <mutex>

namespace hodcart::detail {

/// Two cache lines, because processors fetch them in pairs.
inline constexpr std::size_t apart = 128;

/// Another core last had these slots. Asking a few ahead overlaps the transfers of their lines.
inline constexpr std::size_t slots_ahead = 6;
inline void prefetch_to_write(const void* line) {
#if defined(__x86_64__)
  asm volatile("prefetchw (%0)" : : "r"(line));  // The built-in needs a flag to choose this one.
#else
  __builtin_prefetch(line, 1);
#endif
}

enum class Threads { one, many };

struct Always {
  bool operator()() const { return true; }
};

/// A ring after Dmitry Vyukov's bounded queue. A position's lap is the position less its slot's
/// index. The slot's turn is the lap while it is free, and one more while it holds a task.
template <Threads Producers, Threads Consumers>
class Ring {
 public:
  // Zeros are free slots, so a page costs nothing until the ring gets that far.
  explicit Ring(std::size_t capacity)
      : mask_(std::bit_ceil(std::max<std::size_t>(capacity, 2)) - 1),
        memory_(std::calloc(mask_ + 2, sizeof(Slot))),
        slots_(static_cast<Slot*>(boost::alignment::align_up(memory_.get(), apart))) {
    if (!memory_) throw std::bad_alloc();
  }
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring() {
    while (consume([](Task& /*task*/) {})) continue;
  }

  bool push(Task& task) {
    for (std::size_t position = tail_.load(std::memory_order_relaxed);;) {
      const Place place = place_of(position);
      if (place.turn.load(std::memory_order_acquire) < place.lap) return false;
      if (!claim<Producers>(tail_, position)) continue;
      prefetch_to_write(place.ahead);
      ::new (place.task) Task(std::move(task));
      place.turn.store(place.lap + 1, std::memory_order_release);
      return true;
    }
  }

  /// Gives the first task to `use` where it lies. Its slot stays taken meanwhile. It is a task
  /// that was there already when `may_take` said yes.
  template <class Use, class Check = Always>
  bool consume(Use use, Check may_take = {}) {
    for (std::size_t position = head_.load(std::memory_order_relaxed);;) {
      const Place place = place_of(position);
      if (place.turn.load(std::memory_order_acquire) <= place.lap || !may_take()) return false;
      if (!claim<Consumers>(head_, position)) continue;
      prefetch_to_write(place.ahead);
      Task* task = std::launder(static_cast<Task*>(place.task));
      use(*task);
      std::destroy_at(task);
      place.turn.store(place.next_lap, std::memory_order_release);
      return true;
    }
  }

  /// May say true just after another consumer has taken the last task.
  bool has_task() {
    const Place place = place_of(head_.load(std::memory_order_acquire));
    return place.turn.load(std::memory_order_acquire) > place.lap;
  }

 private:
  struct alignas(apart) Slot {
    std::size_t turn;
    alignas(Task) std::array<std::byte, sizeof(Task)> bytes;
  };
  static_assert(sizeof(Slot) == apart);
  struct Place {
    std::atomic_ref<std::size_t> turn;
    void* task;
    std::size_t lap;
    std::size_t next_lap;
    const Slot* ahead;
  };
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };

  template <Threads Claimers>
  static bool claim(std::atomic<std::size_t>& next, std::size_t& position) {
    if constexpr (Claimers == Threads::many) {
      return next.compare_exchange_weak(position, position + 1, std::memory_order_relaxed);
    }
    next.store(position + 1, std::memory_order_relaxed);
    return true;
  }
  Place place_of(std::size_t position) {
    Slot& slot = slots_[position & mask_];
    return {std::atomic_ref(slot.turn), slot.bytes.data(), position & ~mask_,
            (position | mask_) + 1, &slots_[(position + slots_ahead) & mask_]};
  }

  const std::size_t mask_;
  const std::unique_ptr<void, Free> memory_;
  Slot* const slots_;
  alignas(apart) std::atomic<std::size_t> tail_ = 0;
  alignas(apart) std::atomic<std::size_t> head_ = 0;
};

/// Makes a ring unbounded. With a single producer, tasks keep their order: it leaves the ring alone
/// while the overflow holds any. tests/model checks this.
template <Threads Producers, Threads Consumers>
class Queue {
 public:
  explicit Queue(std::size_t capacity) : ring_(capacity) {}

  /// If it throws, the task is untouched.
  void push(Task& task) {
    if (overflowing_.load(std::memory_order_acquire) || !ring_.push(task)) push_overflow(task);
  }

  /// Gives the first task to `use`, which must not throw. No lock is held meanwhile.
  template <class Use, class Check = Always>
  bool consume(Use use, Check may_take = {}) {
    return ring_.consume(use, may_take) ||
           (overflowing_.load(std::memory_order_acquire) && consume_overflow(use, may_take));
  }
  /// `task` must be empty.
  template <class Check = Always>
  bool pop(Task& task, Check may_take = {}) {
    return consume(move_to(task), may_take);
  }

  /// Only a hint.
  [[nodiscard]] bool is_overflowing() const { return overflowing_.load(std::memory_order_relaxed); }

  /// For consumers, or a sole producer. Tasks move from the overflow to the ring, so it looks in
  /// that order.
  bool has_task() { return overflowing_.load(std::memory_order_acquire) || ring_.has_task(); }

 private:
  static auto move_to(Task& task) {
    return [&task](Task& first) { task.take(first); };
  }

  [[gnu::noinline]] void push_overflow(Task& task) {
    const std::lock_guard lock(mutex_);
    overflow_.push_back(std::move(task));
    overflowing_.store(true, std::memory_order_release);
  }

  template <class Use, class Check>
  [[gnu::noinline]] bool consume_overflow(Use use, Check may_take) {
    Task task;
    if (!pop_overflow(task, may_take)) return false;
    use(task);
    return true;
  }

  template <class Check>
  bool pop_overflow(Task& task, Check may_take) {
    const std::lock_guard lock(mutex_);
    if (!overflow_.empty() && !may_take()) return false;
    // The ring may have filled up since the first look.
    if (ring_.consume(move_to(task), may_take)) return true;
    if (overflow_.empty()) return false;
    task.take(overflow_.front());
    overflow_.pop_front();
    if constexpr (Producers == Threads::many) {
      // Consumers may push to this ring too, which saves them the lock for each of these tasks.
      constexpr int most_moved = 256;
      for (int moved = 0; moved < most_moved && !overflow_.empty() && ring_.push(overflow_.front());
           ++moved) {
        overflow_.pop_front();
      }
    }
    if (overflow_.empty()) overflowing_.store(false, std::memory_order_release);
    return true;
  }

  Ring<Producers, Consumers> ring_;
  alignas(apart) std::atomic<bool> overflowing_ = false;
  alignas(apart) std::mutex mutex_;
  std::deque<Task> overflow_;  // Guarded by mutex_.
};

}  // namespace hodcart::detail
