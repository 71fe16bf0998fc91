#include <hodcart/channel.hpp>
#include <hodcart/detail/describe.hpp>

#include "spin.hpp"

namespace hodcart::detail {

std::size_t checked_channel_capacity(std::int64_t capacity) {
  constexpr std::int64_t largest = std::int64_t{1} << 31;
  if (capacity < 1 || capacity > largest) {
    fail("a Channel's capacity is from 1 to ", largest, ", not ", capacity);
  }
  return capacity;
}

bool await_channel(Signal& signal, Condition seems_possible, Condition is_possible,
                   Instant deadline) {
  if (deadline != never && now() >= deadline && !is_possible()) return false;
  if (spin_until(seems_possible, deadline)) return true;
  if (is_possible()) {
    // Another thread is in the middle of a slot, and will give no signal.
    if (!spin_until(seems_possible)) std::this_thread::sleep_for(tuning::spin_time);
    return true;
  }
  const std::stop_token stop = this_stop_token();
  if (stop.stop_requested()) throw JobCancelled("the job was stopped while it waited on a channel");
  signal.sleep(is_possible, deadline, stop);
  return true;
}

}  // namespace hodcart::detail
