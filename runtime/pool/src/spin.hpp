#pragma once

#include <hodcart/detail/signal.hpp>
#include <hodcart/detail/tuning.hpp>
#include <thread>
#include <utility>

namespace hodcart::detail {

inline Instant now() { return std::chrono::steady_clock::now(); }

inline void pause_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Yields, in case the thread that this one waits for needs its core. On a busy machine that gives
/// whole time slices to strangers, while a sleeper is let back in as soon as it is woken. So after
/// such losses it returns false for a while: the caller should sleep. It keeps `time` current.
inline bool offer_core(Instant& time) {
  static constinit thread_local Instant last_loss{};
  static constinit thread_local Instant next_offer{};
  if (time < next_offer) return false;
  std::this_thread::yield();
  const Instant back = now();
  if (back - time > tuning::short_nap &&
      time - std::exchange(last_loss, back) < tuning::short_nap) {
    next_offer = back + tuning::long_while;
  }
  time = back;
  return true;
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
    Instant time = now();
    hear_time(time);
    if (is_first) deadline = std::min(deadline, time + tuning::spin_time);
    if (time >= deadline || !offer_core(time)) return false;
    hear_time(time);
  }
}

}  // namespace hodcart::detail
