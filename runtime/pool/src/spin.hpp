#pragma once

#include <hodcart/detail/signal.hpp>
#include <hodcart/detail/tuning.hpp>
#include <thread>

namespace hodcart::detail {

inline Instant now() { return std::chrono::steady_clock::now(); }

inline void pause_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Polls for up to `spin_time`. Returns whether `holds` did. `hear_time` gets each reading of the
/// clock.
template <class Holds, class HearTime = void (*)(Instant)>
bool spin_until(
    Holds holds, Instant deadline = never, HearTime hear_time = [](Instant /*time*/) {}) {
  for (bool is_first = true;; is_first = false) {
    for (int poll = 0; poll < tuning::polls_per_yield; ++poll) {
      if (holds()) return true;
      pause_processor();
    }
    const Instant time = now();
    hear_time(time);
    if (is_first) deadline = std::min(deadline, time + tuning::spin_time);
    if (time >= deadline) return false;
    static const int mode = getenv("HY") ? atoi(getenv("HY")) : 0;
    static thread_local Instant no_yield_until;
    if (mode == 1) std::this_thread::yield();
    if (mode >= 2 && time > no_yield_until) {
      std::this_thread::yield();
      const Instant back = now();
      if (back - time > tuning::short_nap) no_yield_until = back + (back - time) * mode;
    }
  }
}

}  // namespace hodcart::detail
