#include <hodcart/detail/signal.hpp>

#include "spin.hpp"

namespace hodcart::detail {

bool spin_for(Condition holds, Instant deadline) { return spin_until(holds, deadline); }

// Any sleeper may use a wake-up. One that finds its own used looks for news that is only for it.
bool Signal::sleep(Condition has_news, Instant deadline, const std::stop_token& stop) {
  const std::stop_callback on_stop(stop, [this] {
    const Lock lock(mutex_);
    alarm_.notify_all();
  });
  Lock lock(mutex_);
  unwoken_.fetch_add(1);
  if (has_news()) {
    unwoken_.fetch_sub(1);
    return true;
  }
  bool has_found_news = false;
  for (bool is_over = stop.stop_requested(); !is_over;) {
    // Before glibc 2.30, a timed wait goes by another clock, on which `never` overflows.
    deadline == never ? alarm_.wait(lock) : void(alarm_.wait_until(lock, deadline));
    has_found_news = wakeups_ == 0 && has_news();
    is_over = wakeups_ > 0 || has_found_news || stop.stop_requested() || now() >= deadline;
  }
  const bool was_woken = wakeups_ > 0;
  was_woken ? --wakeups_ : unwoken_.fetch_sub(1);
  return was_woken || has_found_news || stop.stop_requested();
}

[[gnu::noinline]] void Signal::wake(bool all) {
  {
    const Lock lock(mutex_);
    const int woken = all ? unwoken_.load() : std::min(unwoken_.load(), 1);
    unwoken_.fetch_sub(woken);
    wakeups_ += woken;
  }
  all ? alarm_.notify_all() : alarm_.notify_one();
}

}  // namespace hodcart::detail
