#pragma once

#include <c10/util/FunctionRef.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <hodcart/detail/mutex.hpp>
#include <stop_token>

namespace hodcart::detail {

using Instant = std::chrono::steady_clock::time_point;
using Condition = c10::function_ref<bool()>;

inline constexpr Instant never = Instant::max();

/// The time that lies `timeout` ahead, or `never` if the clock cannot count that far.
template <class Rep, class Period>
Instant deadline_after(std::chrono::duration<Rep, Period> timeout) {
  using Seconds = std::chrono::duration<double>;
  const Instant now = std::chrono::steady_clock::now();
  if (!(timeout > timeout.zero())) return now;
  if (Seconds(timeout) >= Seconds(never - now) / 2) return never;
  return now + std::chrono::ceil<Instant::duration>(timeout);
}

/// Polls for as long as is cheaper than sleeping. Returns whether `holds` did.
bool spin_for(Condition holds, Instant deadline = never);

/// Lets threads sleep until there is news. With nobody asleep, a notification is one load.
///
/// A sleeper counts itself and then looks for news; a notifier publishes its news and then looks at
/// the count. All four steps must be sequentially consistent, so one of the two sees the other.
/// tests/model/signal.pml checks this.
class Signal {
 public:
  [[nodiscard]] bool has_sleepers() const { return unwoken_.load() != 0; }
  void notify_one() {
    if (has_sleepers()) wake(false);
  }
  void notify_all() {
    if (has_sleepers()) wake(true);
  }

  /// Sleeps once, unless `has_news`: until it is notified, the deadline, or a stop. Returns false
  /// if it was the deadline.
  bool sleep(Condition has_news, Instant deadline = never, const std::stop_token& stop = {});

 private:
  void wake(bool all);

  std::atomic<int> unwoken_ = 0;  // Changed under mutex_.
  Mutex mutex_;
  std::condition_variable alarm_;
  int wakeups_ HODCART_GUARDED_BY(mutex_) = 0;  // Given out, and not yet used.
};

}  // namespace hodcart::detail
