#include "driver.hpp"

#include <hodcart/detail/describe.hpp>

#include "stalls.hpp"

namespace hodcart::detail {
namespace {

const void* this_thread() {
  static constinit thread_local char mark = 0;
  return &mark;
}

}  // namespace

Driver::Call::Call(Driver& driver, const char* name) : driver_(driver), name_(name) {
  if (RunningJob::of(driver.scheduler_.id()) != nullptr) [[unlikely]] {
    fail(name, " cannot be called from one of the pool's own jobs; submit can");
  }
  const void* holder = nullptr;
  is_outermost_ =
      driver.thread_.compare_exchange_strong(holder, this_thread(), std::memory_order_acquire);
  if (!is_outermost_ && holder != this_thread()) [[unlikely]] {
    fail(name, " was called while another thread drives the pool; submit works from any thread");
  }
}

Driver::Call::~Call() {
  if (!is_outermost_) return;
  if (driver_.destroyed_pool_) [[unlikely]] {
    const std::shared_ptr<void> pool = std::move(driver_.destroyed_pool_);
    driver_.drop_callbacks(nullptr);
  } else {
    driver_.thread_.store(nullptr, std::memory_order_release);
  }
}

void Driver::Call::refuse_in_callback() const {
  if (driver_.is_in_callback_) {
    fail(name_, " cannot be called from an end callback, because callbacks never nest");
  }
}

Driver::Driver(Scheduler& scheduler, std::size_t capacity)
    : scheduler_(scheduler), capacity_(capacity), ends_seen_(scheduler.workers().size()) {}

bool Driver::is_calling_thread() const {
  return thread_.load(std::memory_order_relaxed) == this_thread();
}

// Ends are read first, and a job is counted before it is queued, so this is never too low.
std::int64_t Driver::unended() const {
  const std::uint64_t ended = scheduler_.added_ended();
  return static_cast<std::int64_t>(added_.load(std::memory_order_acquire) - ended);
}

bool Driver::have_all_ended() const {
  return unended() == 0 && scheduler_.submitted_unended() == 0;
}

void Driver::add(int worker, Task& task, const Writer& writer) {
  if (is_full() && !is_in_callback_) make_room();
  bump(added_);
  if (std::cmp_greater_equal(pending(), high_water_.get())) {
    high_water_.note(added_.load(std::memory_order_relaxed), [&] { return unended(); });
  }
  try {
    scheduler_.add(worker, task);
  } catch (...) {
    bump(added_, -1);
    throw;
  }
  bump(pending_);
  bytes_.add(writer);
}

[[gnu::noinline]] void Driver::make_room() {
  while (is_full()) {
    wait_for_ends(
        [&] { return std::cmp_less_equal(unended(), capacity_ / 2) && find_unseen_end(); });
    see_all_ends();
    if (destroyed_pool_) fail("cannot add a job: a callback has destroyed the pool");
  }
}

void Driver::drain() {
  do {
    wait_for_ends([&] { return have_all_ended(); });
    see_all_ends();
  } while (!destroyed_pool_ && (pending() > 0 || scheduler_.submitted_unended() > 0));
}

// Returns when `is_enough`, or else within a short nap of there being an end to see.
void Driver::wait_for_ends(Condition is_enough) {
  // Each look takes from the workers the lines in which they count.
  int polls = 0;
  if (spin_until([&] { return polls++ % tuning::polls_per_yield == 0 && is_enough(); })) return;
  scheduler_.many_ends().sleep(is_enough, now() + tuning::short_nap);
  sleep_until_an_end([&] { return is_enough() || find_unseen_end(); });
}

[[gnu::noinline]] void Driver::sleep_until_an_end(Condition has_news) {
  sleep_in_wait(scheduler_.any_end(), has_news, {.pool = scheduler_.id()});
}

// It starts after the worker that it found last, so that no worker's ends starve.
bool Driver::find_unseen_end() {
  const auto workers = scheduler_.workers();
  for (std::size_t left = workers.size(), worker = found_worker_; left > 0; --left) {
    if (++worker == workers.size()) worker = 0;
    if (workers[worker]->added_ended.load() > ends_seen_[worker]) {
      found_worker_ = worker;
      return true;
    }
  }
  return false;
}

[[gnu::flatten]] bool Driver::see_one_end() {
  if (pending() == 0) return false;
  const auto has_news = [&] {
    scheduler_.workers()[found_worker_]->ends.ring().warm_consumer();
    return find_unseen_end();
  };
  while (!spin_until(has_news)) sleep_until_an_end(has_news);
  see_ends(found_worker_, false);
  return true;
}

void Driver::see_all_ends() {
  for (std::size_t worker = 0; worker < ends_seen_.size(); ++worker) see_ends(worker, true);
}

// Ends without a callback are only counted, and all are alike. So those with one come first. The
// last of all may be seen just before its worker counts it.
[[gnu::flatten]] void Driver::see_ends(std::size_t worker, bool all) {
  Worker& state = *scheduler_.workers()[worker];
  const std::uint64_t counted = state.added_ended.load();
  std::uint64_t& seen = ends_seen_[worker];
  if (counted <= seen) return;
  const std::uint64_t goal = all ? counted : seen + 1;
  const auto see = [&](Task& end) {
    ++seen;
    bump(pending_, -1);
    destroyed_pool_ ? dropped_.count(end.origin.where) : run_callback(end);
  };
  if (all) state.ends.ring().consume_all(see);
  while (seen < goal && state.ends.consume(see)) continue;
  if (seen < goal) bump(pending_, std::exchange(seen, goal) - goal);
}

void Driver::run_callback(Task& end) noexcept {
  is_in_callback_ = true;
  try {
    end.run(end);
  } catch (...) {
    scheduler_.failures().add({std::current_exception(), end.origin.where});
  }
  end.reset();
  is_in_callback_ = false;
}

bool Driver::take_role_for_good() {
  const void* holder = nullptr;
  return thread_.compare_exchange_strong(holder, this_thread()) || holder == this_thread();
}

void Driver::wait_for_jobs() {
  const auto have_ended = [&] { return have_all_ended(); };
  while (!spin_until(have_ended)) {
    scheduler_.many_ends().sleep(have_ended, now() + tuning::short_nap);
    sleep_until_an_end(have_ended);
  }
}

[[gnu::noinline]] void Driver::drop_callbacks(std::shared_ptr<void> owner) noexcept {
  if (is_in_callback_) {
    destroyed_pool_ = std::move(owner);
    return;
  }
  for (const auto& worker : scheduler_.workers()) {
    while (worker->ends.consume([&](Task& end) { dropped_.count(end.origin.where); })) continue;
  }
  dropped_.print();
}

void Driver::add_to(PoolStats& stats) const {
  stats.queue_high_water = std::max(stats.queue_high_water, high_water_.get());
  stats.bytes_shared += bytes_.shared;
  stats.bytes_copied += bytes_.copied;
}

}  // namespace hodcart::detail
