#pragma once

#include <chrono>
#include <functional>
#include <future>

namespace hodcart::detail {

/// While one lives, this thread gives up waiting for a store, a worker or another rank once
/// `is_over` says so.
class WaitsEndWhen {
 public:
  explicit WaitsEndWhen(std::function<bool()> is_over);
  WaitsEndWhen(const WaitsEndWhen&) = delete;
  WaitsEndWhen& operator=(const WaitsEndWhen&) = delete;
  ~WaitsEndWhen();

  /// Throws Error if this thread should give up.
  static void check();
  [[nodiscard]] static bool is_watching();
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

/// The same for a job of another pool than the caller's own. The caller still has to take its
/// result.
template <class Future>
void wait_for_job_unless_over(const Future& job) {
  if (!WaitsEndWhen::is_watching()) return;
  while (!job.wait_for(WaitsEndWhen::interval)) WaitsEndWhen::check();
}

}  // namespace hodcart::detail
