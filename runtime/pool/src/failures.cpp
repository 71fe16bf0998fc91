#include "failures.hpp"

#include <cstdio>
#include <hodcart/detail/describe.hpp>

namespace hodcart {
namespace {

std::string describe(const JobFailure& failure) {
  return detail::concat("the job added at ", failure.where.file_name(), ':', failure.where.line(),
                        " failed: ", detail::describe(failure.exception));
}

std::string summary(const std::vector<JobFailure>& failures) {
  if (failures.empty()) return "a job failed";
  if (failures.size() == 1) return describe(failures.front());
  return detail::concat(describe(failures.front()), " (and ", failures.size() - 1, " more failed)");
}

void print(const JobFailure& failure) noexcept {
  try {
    const std::string text = detail::printable(describe(failure));
    std::fprintf(stderr, "hodcart: %s\n", text.c_str());
  } catch (const std::bad_alloc&) {
    std::fputs("hodcart: a job failed, and there is no memory to say why\n", stderr);
  }
}

}  // namespace

JobError::JobError(std::vector<JobFailure> failures)
    : Error(summary(failures)),
      failures_(std::make_shared<const std::vector<JobFailure>>(std::move(failures))) {}

namespace detail {

[[gnu::noinline]] void FailureLog::add(JobFailure failure) noexcept {
  const std::lock_guard lock(mutex_);
  if (is_closed_) return print(failure);
  try {
    failures_.push_back(failure);
  } catch (const std::bad_alloc&) {
    print(failure);
    ++only_printed_;
  }
}

[[gnu::noinline]] void FailureLog::throw_added() {
  std::vector<JobFailure> reported;  // Freed after the lock: an exception may hold a future.
  const std::lock_guard lock(mutex_);
  if (failures_.empty()) {
    if (only_printed_ == 0) return;
    unreported_.fetch_sub(std::exchange(only_printed_, 0));
    throw std::bad_alloc();
  }
  const JobError error(failures_);
  reported.swap(failures_);
  unreported_.fetch_sub(reported.size() + std::exchange(only_printed_, 0));
  throw JobError(error);
}

void FailureLog::close() noexcept {
  constexpr std::size_t most_printed = 10;
  std::vector<JobFailure> left;
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  left.swap(failures_);
  for (std::size_t i = 0; i < std::min(left.size(), most_printed); ++i) print(left[i]);
  if (left.size() > most_printed) {
    std::fprintf(stderr, "hodcart: and %zu more jobs failed\n", left.size() - most_printed);
  }
}

}  // namespace detail
}  // namespace hodcart
