#pragma once

// Waiting without the kernel's help, for what another thread ends within a few instructions.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <hodcart/detail/mutex.hpp>
#include <thread>

namespace hodcart::detail {

/// Waits longer each time, since now and then the other thread is preempted or has more to do.
class Backoff {
 public:
  [[nodiscard]] bool is_sleeping() const { return polls_ >= polls_before_sleeping; }
  void pause() {
    if (is_sleeping()) return std::this_thread::sleep_for(std::chrono::microseconds(50));
    if (++polls_ > polls_before_sleeping - yields) std::this_thread::yield();
  }

 private:
  static constexpr int polls_before_sleeping = 2000;
  static constexpr int yields = 20;
  int polls_ = 0;
};

/// It has four bytes, and takes one atomic step where a mutex takes two.
class HODCART_LOCKING(capability("mutex")) SpinLock {
 public:
  [[nodiscard]] bool try_lock() noexcept HODCART_LOCKING(try_acquire_capability(true)) {
    return !is_held_.exchange(true, std::memory_order_acquire);
  }
  void lock() noexcept HODCART_LOCKING(acquire_capability())
      HODCART_LOCKING(no_thread_safety_analysis) {
    if (sleepers_.load(std::memory_order_relaxed) != 0 || !try_lock()) wait_and_lock();
  }
  void unlock() noexcept HODCART_LOCKING(release_capability())
      HODCART_LOCKING(no_thread_safety_analysis) {
    is_held_.store(false, std::memory_order_release);
  }

 private:
  // Sleepers go first, or a thread that locks in a loop would keep them out for ever.
  [[gnu::noinline]] void wait_and_lock() noexcept HODCART_LOCKING(no_thread_safety_analysis) {
    const auto takes = [&]() HODCART_LOCKING(no_thread_safety_analysis) {
      return !is_held_.load(std::memory_order_relaxed) && try_lock();
    };
    Backoff backoff;
    for (; !backoff.is_sleeping(); backoff.pause()) {
      if (sleepers_.load(std::memory_order_relaxed) == 0 && takes()) return;
    }
    sleepers_.fetch_add(1, std::memory_order_relaxed);
    while (!takes()) backoff.pause();
    sleepers_.fetch_sub(1, std::memory_order_relaxed);
  }

  std::atomic<bool> is_held_ = false;
  std::atomic<std::uint16_t> sleepers_ = 0;
};

class HODCART_LOCKING(scoped_lockable) SpinGuard {
 public:
  explicit SpinGuard(SpinLock& lock) HODCART_LOCKING(acquire_capability(lock)) : lock_(lock) {
    lock.lock();
  }
  SpinGuard(const SpinGuard&) = delete;
  SpinGuard& operator=(const SpinGuard&) = delete;
  ~SpinGuard() HODCART_LOCKING(release_capability()) { lock_.unlock(); }

 private:
  SpinLock& lock_;
};

}  // namespace hodcart::detail
