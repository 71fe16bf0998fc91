#include "sleep.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace hodcart::detail {
namespace {

#if defined(__SANITIZE_THREAD__)
constexpr bool under_thread_sanitizer = true;
#else
constexpr bool under_thread_sanitizer = false;
#endif

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

}  // namespace

Fences::Fences()
    : is_asymmetric_(!under_thread_sanitizer &&
                     membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)) {}

void Fences::heavy() const {
  if (!is_asymmetric_) return full();
  // It can fail for lack of kernel memory, and nothing else orders the light fences.
  while (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) sched_yield();
}

void Fences::full() {
#if defined(__SANITIZE_THREAD__)
  // ThreadSanitizer refuses fences. A variable of the thread's own adds no order that hides a race.
  thread_local std::atomic<int> own;
  own.fetch_add(1);
#else
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

WorkerSleep::WorkerSleep(int workers) : beds_(workers) { sleepers_.reserve(workers); }

void WorkerSleep::announce(int worker) {
  const std::lock_guard lock(mutex_);
  sleepers_.push_back(worker);
  beds_[worker].occupied.store(true);
  sleeping_.fetch_add(1);
  searching_.fetch_sub(1);
}

void WorkerSleep::block(int worker) {
  std::unique_lock lock(mutex_);
  beds_[worker].alarm.wait(lock, [&] { return !beds_[worker].occupied.load(); });
}

[[gnu::noinline]] void WorkerSleep::wake(int worker) {
  std::unique_lock lock(mutex_);
  if (beds_[worker].occupied.load()) rouse(worker, std::move(lock));
}

[[gnu::noinline]] void WorkerSleep::wake_unless_searching() {
  Fences::full();
  if (searching_.load() != 0) return;
  std::unique_lock lock(mutex_);
  if (sleepers_.empty() || searching_.load() != 0) return;
  const int worker = sleepers_.back();
  rouse(worker, std::move(lock));
}

void WorkerSleep::rouse(int worker, std::unique_lock<std::mutex> lock) {
  std::erase(sleepers_, worker);
  searching_.fetch_add(1);
  sleeping_.fetch_sub(1);
  beds_[worker].occupied.store(false);
  lock.unlock();
  beds_[worker].alarm.notify_one();
}

void DriverSleep::block(Depth depth) {
  constexpr auto longest_doze = std::chrono::milliseconds(1);
  const auto woken = [&] { return depth_.load() == Depth::awake; };
  std::unique_lock lock(mutex_);
  if (depth == Depth::asleep) {
    alarm_.wait(lock, woken);
  } else {
    alarm_.wait_for(lock, longest_doze, woken);
  }
}

[[gnu::noinline]] void DriverSleep::wake() {
  if (depth_.exchange(Depth::awake) == Depth::awake) return;
  // Once we have held the lock, the driver is either waiting or has yet to test its depth.
  mutex_.lock();
  mutex_.unlock();
  alarm_.notify_one();
}

}  // namespace hodcart::detail
