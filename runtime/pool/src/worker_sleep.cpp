#include "worker_sleep.hpp"

namespace hodcart::detail {

WorkerSleep::WorkerSleep(int workers) : alarms_(workers), searching_(workers) {
  sleepers_.reserve(workers);
}

void WorkerSleep::sleep(int worker, Condition has_news) {
  Alarm& alarm = alarms_[worker];
  {
    const Lock lock(mutex_);
    sleepers_.push_back(worker);
    alarm.sleepers.fetch_add(1);
    sleeping_.fetch_add(1);
    searching_.fetch_sub(1);
  }
  if (has_news()) return wake(worker);
  Lock lock(mutex_);
  while (alarm.sleepers.load() != 0) alarm.bell.wait(lock);
}

[[gnu::noinline]] void WorkerSleep::wake(int worker) {
  {
    const Lock lock(mutex_);
    if (alarms_[worker].sleepers.load() == 0) return;
    mark_awake(worker);
  }
  alarms_[worker].bell.notify_one();
}

[[gnu::noinline]] void WorkerSleep::wake_unless_searching() {
  int worker = 0;
  {
    const Lock lock(mutex_);
    if (sleepers_.empty() || searching_.load() != 0) return;
    worker = sleepers_.back();
    mark_awake(worker);
  }
  alarms_[worker].bell.notify_one();
}

void WorkerSleep::mark_awake(int worker) {
  std::erase(sleepers_, worker);
  searching_.fetch_add(1);
  sleeping_.fetch_sub(1);
  alarms_[worker].sleepers.store(0);
}

}  // namespace hodcart::detail
