#pragma once

#include <chrono>
#include <functional>
#include <future>

namespace hodcart::detail {

/// While one lives, this thread gives up waiting for a store, or for a thread that may be waiting
/// for one, once `is_over` says so.
class WaitsEndWhen {
 public:
  explicit WaitsEndWhen(std::function<bool()> is_over);
  WaitsEndWhen(const WaitsEndWhen&) = delete;
  WaitsEndWhen& operator=(const WaitsEndWhen&) = delete;
  ~WaitsEndWhen();

  /// Throws Error if this thread should give up.
  static void check();
  /// How often a wait has to check.
  static constexpr std::chrono::milliseconds interval{25};

 private:
  std::function<bool()> is_over_;
  const WaitsEndWhen* outer_;
};

template <class Future>
void wait_unless_over(const Future& future) {
  while (future.wait_for(WaitsEndWhen::interval) != std::future_status::ready)
    WaitsEndWhen::check();
}

}  // namespace hodcart::detail
