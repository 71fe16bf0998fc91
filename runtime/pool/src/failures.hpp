#pragma once

#include <array>
#include <atomic>
#include <hodcart/detail/mutex.hpp>
#include <hodcart/job_error.hpp>

namespace hodcart::detail {

/// Writes it to the log, for when nobody is left to tell.
void print_failure(const JobFailure& failure) noexcept;

/// The failures that no JobError has reported yet. Any thread may use it.
class FailureLog {
 public:
  void add(JobFailure failure) noexcept;
  [[nodiscard]] bool any() const { return has_unreported_.load(); }

  void throw_if_any() {
    if (any()) throw_added();
  }
  /// Prints the failures, now and as they come.
  void close() noexcept;

 private:
  void throw_added();

  std::atomic<bool> has_unreported_ =
      false;  // Changed under mutex_. One may only have been printed.
  Mutex mutex_;
  std::vector<JobFailure> failures_ HODCART_GUARDED_BY(mutex_);
  bool is_closed_ HODCART_GUARDED_BY(mutex_) = false;
};

/// Counts the callbacks that a destructor drops, by where they were added. It allocates nothing.
class DroppedCallbacks {
 public:
  void count(std::source_location where) noexcept;
  void print() const noexcept;

 private:
  struct Place {
    std::source_location where;
    std::size_t callbacks = 0;
  };
  std::array<Place, 10> places_{};
  std::size_t elsewhere_ = 0;
};

}  // namespace hodcart::detail
