#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <thread>
#include <utility>

namespace hodcart::detail {

inline void pause_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// A yield lets the thread that we wait for have this core. On a busy machine it gives a whole time
/// slice to a stranger instead, while a thread that sleeps is let back in as soon as it is woken.
class Yielder {
  using Clock = std::chrono::steady_clock;

 public:
  bool should_sleep(Clock::time_point now) {
    return std::exchange(wants_other_core_, false) || now < crowded_until_ || long_sleeps_ > 1;
  }

  /// How long a whole wait slept. After two long sleeps running, the next spin is likely in vain.
  void note_sleep(Clock::duration slept) {
    constexpr auto long_sleep = std::chrono::microseconds(300);
    long_sleeps_ = slept < long_sleep ? 0 : std::min(long_sleeps_ + 1, 2);
  }

  /// `count_jobs` tells a slice that went on the pool's own small jobs from one that was lost. It
  /// counts the same thing in every call.
  template <class CountJobs>
  void yield(Clock::time_point now, CountJobs count_jobs) {
    constexpr auto shortest_switch = std::chrono::microseconds(1);  // To another thread and back.
    constexpr auto long_absence = std::chrono::microseconds(1400);  // Just under a time slice.
    constexpr auto slow_job = std::chrono::microseconds(1);
    constexpr auto rest = std::chrono::milliseconds(50);
    std::this_thread::yield();
    const Clock::time_point back = Clock::now();
    if (back - now > shortest_switch) count_switch(back);
    if (back - now < long_absence) return;
    const std::uint64_t jobs = count_jobs();
    const auto since_last = back - std::exchange(last_back_, back);
    const auto jobs_since_last = jobs - std::exchange(last_jobs_, jobs);
    if (since_last < rest && std::cmp_less(jobs_since_last, since_last / slow_job))
      crowded_until_ = back + rest;
  }

 private:
  // Two threads that keep yielding to each other stay on one core for milliseconds, though another
  // is idle. The kernel looks for an idle core when it wakes a thread, so one sleep parts them.
  void count_switch(Clock::time_point now) {
    constexpr int many_switches = 16;
    constexpr auto short_time = std::chrono::microseconds(200);
    constexpr auto stay = std::chrono::milliseconds(1);  // There may be no idle core.
    if (now < counting_from_ || ++switches_ < many_switches) return;
    wants_other_core_ = now - counting_from_ < short_time;
    counting_from_ = wants_other_core_ ? now + stay : now;
    switches_ = 0;
  }

  int long_sleeps_ = 0;
  int switches_ = 0;
  bool wants_other_core_ = false;
  Clock::time_point counting_from_;
  Clock::time_point crowded_until_;
  Clock::time_point last_back_;  // From the last long absence.
  std::uint64_t last_jobs_ = 0;
};

/// Polls for about a microsecond. Returns whether `ready` held.
template <class Ready>
bool poll_briefly(Ready ready) {
  constexpr int polls = 24;
  for (int poll = 0; poll < polls; ++poll) {
    if (ready()) return true;
    pause_processor();
  }
  return false;
}

/// Polls for about as long as sleeping and being woken would take. Returns whether `ready` held.
/// `hear_time` gets each reading of the clock, about one a microsecond.
template <class Ready, class CountJobs, class HearTime>
bool spin_until(Yielder& yielder, Ready ready, CountJobs count_jobs, HearTime hear_time) {
  constexpr auto longest = std::chrono::microseconds(30);
  std::chrono::steady_clock::time_point deadline;
  for (int round = 0;; ++round) {
    if (poll_briefly(ready)) return true;
    const auto now = std::chrono::steady_clock::now();
    hear_time(now);
    if (round == 0) deadline = now + longest;
    if (now > deadline || yielder.should_sleep(now)) return false;
    yielder.yield(now, count_jobs);
  }
}

template <class Ready, class CountJobs>
bool spin_until(Yielder& yielder, Ready ready, CountJobs count_jobs) {
  return spin_until(yielder, ready, count_jobs, [](auto /*now*/) {});
}

}  // namespace hodcart::detail
