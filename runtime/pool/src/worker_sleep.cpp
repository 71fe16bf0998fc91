#include "worker_sleep.hpp"

namespace hodcart::detail {

WorkerSleep::WorkerSleep(int workers) : alarms_(workers), searching_(workers) {}

void WorkerSleep::sleep(int worker, Condition has_news) {
  Alarm& alarm = alarms_[worker];
  sleeping_.fetch_add(1);
  alarm.is_asleep.store(1);
  searching_.fetch_sub(1);
  if (has_news()) wake(worker);
  while (!alarm.has_rung.exchange(false)) alarm.bell.sleep([&] { return alarm.has_rung.load(); });
}

[[gnu::noinline]] bool WorkerSleep::wake(int worker) {
  Alarm& alarm = alarms_[worker];
  if (alarm.is_asleep.load() == 0 || alarm.is_asleep.exchange(0) == 0) return false;
  searching_.fetch_add(1);
  sleeping_.fetch_sub(1);
  alarm.has_rung.store(true);
  alarm.bell.notify_one();
  return true;
}

// The first workers are woken most, and so have the warmest caches.
[[gnu::noinline]] void WorkerSleep::wake_any() {
  for (int worker = 0; worker < std::ssize(alarms_) && !wake(worker);) ++worker;
}

}  // namespace hodcart::detail
