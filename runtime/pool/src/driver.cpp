#include "driver.hpp"

#include <hodcart/detail/describe.hpp>

#include "job_context.hpp"

namespace hodcart::detail {
namespace {

using Depth = DriverSleep::Depth;

const void* this_thread() {
  static constinit thread_local char mark = 0;
  return &mark;
}

class Waiting {
 public:
  explicit Waiting(Scheduler& scheduler) : flag_(scheduler.is_driver_waiting) {
    flag_.store(true, std::memory_order_relaxed);
  }
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting() { flag_.store(false, std::memory_order_relaxed); }

 private:
  std::atomic<bool>& flag_;
};

}  // namespace

Driver::Turn::Turn(Driver& driver, const char* call)
    : driver_(driver), call_(call), outer_(driver.thread_.load(std::memory_order_relaxed)) {
  if (WorkerScope::of(driver.scheduler_.id) != nullptr) [[unlikely]] {
    fail(call, " cannot be called from one of the pool's own jobs; submit can");
  }
  if (outer_ != nullptr && outer_ != this_thread()) [[unlikely]] {
    fail(call, " was called while another thread drives the pool; submit works from any thread");
  }
  driver.thread_.store(this_thread(), std::memory_order_relaxed);
}

Driver::Turn::~Turn() { driver_.thread_.store(outer_, std::memory_order_relaxed); }

void Driver::Turn::refuse_in_callback() const {
  if (driver_.is_in_callback_) {
    fail(call_, " cannot be called from an end callback, because callbacks never nest");
  }
}

Driver::Driver(Scheduler& scheduler, std::size_t capacity)
    : scheduler_(scheduler), capacity_(capacity), quiet_ends_seen_(scheduler.workers.size()) {}

bool Driver::is_calling_thread() const {
  return thread_.load(std::memory_order_relaxed) == this_thread();
}

void Driver::add(int worker, Task& task) {
  if (is_full() && !is_in_callback_) make_room();
  if (std::cmp_greater_equal(pending(), high_water.get())) {
    high_water.note(added_ + 1, [&] { return scheduler_.added_ended(); });
  }
  scheduler_.add(worker, task, pending() == 0);
  is_last_mailed_ = task.kind == Task::Kind::mailed;
  ++added_;
  bump(pending_);
}

[[gnu::noinline]] void Driver::make_room() {
  while (is_full()) {
    wait_for_ends([&] { return running() <= capacity_ / 2 && find_unseen_end(); });
    see_all_ends();
  }
}

void Driver::drain() {
  const auto all_ended = [&] {
    return running() == 0 && scheduler_.all_submitted_ended() &&
           (pending() == 0 || find_unseen_end());
  };
  do {
    wait_for_ends(all_ended);
    see_all_ends();
  } while (pending() > 0 || !scheduler_.all_submitted_ended());
}

// Returns when `enough` holds, or else within a doze of there being an end to see.
template <class Check>
void Driver::wait_for_ends(Check enough) {
  const Waiting waiting(scheduler_);
  if (spin_until(yielder_, enough, [&] { return scheduler_.ended(); })) return;
  scheduler_.driver_sleep.wait(Depth::dozing, enough);
  const auto has_news = [&] { return enough() || find_unseen_end(); };
  if (!has_news()) scheduler_.driver_sleep.wait(Depth::asleep, has_news);
}

// It starts after the worker that it found last, so that no worker's ends starve.
bool Driver::find_unseen_end() {
  if (scheduler_.mailbox.has_answer()) return true;
  const std::size_t count = quiet_ends_seen_.size();
  for (std::size_t left = count, worker = found_worker_; left > 0; --left) {
    if (++worker == count) worker = 0;
    WorkerState& state = *scheduler_.workers[worker];
    if (state.ends.has_task() ||
        state.quietly_ended.load(std::memory_order_relaxed) != quiet_ends_seen_[worker]) {
      found_worker_ = worker;
      return true;
    }
  }
  return false;
}

[[gnu::flatten]] bool Driver::see_one_end() {
  if (pending() == 0) return false;
  if (is_last_mailed_ && poll_briefly([&] { return see_answer(); })) return true;
  const auto has_news = [&] { return find_unseen_end(); };
  const auto count_jobs = [&] { return scheduler_.ended(); };
  if (!has_news()) {
    const Waiting waiting(scheduler_);
    while (!spin_until(yielder_, has_news, count_jobs))
      scheduler_.driver_sleep.wait(Depth::asleep, has_news);
  }
  if (!see_answer()) see_ends(found_worker_, 1);
  return true;
}

bool Driver::see_answer() {
  if (!scheduler_.mailbox.has_answer()) return false;
  Task end;
  scheduler_.mailbox.collect(end);
  bump(pending_, -1);
  if (end) finish(end);
  return true;
}

void Driver::see_all_ends() {
  see_answer();
  for (std::size_t worker = 0; worker < quiet_ends_seen_.size(); ++worker)
    see_ends(worker, pending());
}

[[gnu::flatten]] void Driver::see_ends(std::size_t worker, std::uint64_t most) {
  WorkerState& state = *scheduler_.workers[worker];
  const std::uint64_t quiet = std::min(
      most, state.quietly_ended.load(std::memory_order_acquire) - quiet_ends_seen_[worker]);
  quiet_ends_seen_[worker] += quiet;
  bump(pending_, -quiet);
  const auto see = [&](Task& end) {
    // One by one: a callback that calls `exit` may have the pool drained under it.
    bump(pending_, -1);
    finish(end);
  };
  for (std::uint64_t i = quiet; i < most && state.ends.has_task(); ++i) {
    if (!see_answer()) state.ends.consume(see);  // The answer may be this worker's, and earlier.
  }
}

void Driver::finish(Task& end) noexcept {
  const bool is_failure = end.kind == Task::Kind::failure;
  is_in_callback_ = true;
  try {
    if (runs_callbacks_ || is_failure) end.run(end);
  } catch (...) {
    if (!is_failure) scheduler_.failures->expect();
    scheduler_.failures->add({std::current_exception(), end.origin.where});
  }
  end.reset();
  is_in_callback_ = false;
}

}  // namespace hodcart::detail
