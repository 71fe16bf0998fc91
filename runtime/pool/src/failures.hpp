#pragma once

#include <atomic>
#include <hodcart/job_error.hpp>
#include <mutex>

namespace hodcart::detail {

/// The failures that no JobError has reported yet. Any thread may use it. Futures can keep it alive
/// after their pool.
class FailureLog {
 public:
  /// A failure is expected from the moment that its job throws, and added when its end is seen.
  void expect() { unreported_.fetch_add(1); }
  void add(JobFailure failure) noexcept;
  [[nodiscard]] bool any() const { return unreported_.load() != 0; }

  void throw_if_any() {
    if (any()) throw_added();
  }
  /// Prints the failures to stderr, now and as they come.
  void close() noexcept;

 private:
  void throw_added();

  std::atomic<std::size_t> unreported_ = 0;
  std::mutex mutex_;
  std::vector<JobFailure> failures_;  // Guarded by mutex_, as are the rest.
  std::size_t only_printed_ = 0;      // Guarded by mutex_. There was no memory to record these.
  bool is_closed_ = false;
};

}  // namespace hodcart::detail
