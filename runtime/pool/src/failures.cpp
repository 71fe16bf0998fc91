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

}  // namespace

JobError::JobError(std::vector<JobFailure> failures)
    : Error(summary(failures), detail::kind_of(failures.empty() ? nullptr : failures[0].exception)),
      failures_(std::make_shared<const std::vector<JobFailure>>(std::move(failures))) {}

namespace detail {

void print_failure(const JobFailure& failure) noexcept {
  try {
    log_line(printable(hodcart::describe(failure)));
  } catch (const std::bad_alloc&) {
    write_to_log("hodcart: a job failed, and there is no memory to say why");
  }
}

[[gnu::noinline]] void FailureLog::add(JobFailure failure) noexcept {
  const Lock lock(mutex_);
  if (is_closed_) return print_failure(failure);
  has_unreported_.store(true);
  try {
    failures_.push_back(failure);
  } catch (const std::bad_alloc&) {
    print_failure(failure);
  }
}

[[gnu::noinline]] void FailureLog::throw_added() {
  std::vector<JobFailure> reported;  // Freed after the lock: an exception may hold a future.
  const Lock lock(mutex_);
  if (failures_.empty()) {
    if (has_unreported_.exchange(false)) throw std::bad_alloc();
    return;
  }
  const JobError error(failures_);
  reported.swap(failures_);
  has_unreported_.store(false);
  throw JobError(error);
}

void FailureLog::close() noexcept {
  constexpr std::size_t most_printed = 10;
  std::vector<JobFailure> left;
  const Lock lock(mutex_);
  is_closed_ = true;
  has_unreported_.store(false);
  left.swap(failures_);
  for (std::size_t i = 0; i < std::min(left.size(), most_printed); ++i) print_failure(left[i]);
  if (left.size() > most_printed) {
    log_line("and ", left.size() - most_printed, " more jobs failed");
  }
}

void DroppedCallbacks::count(std::source_location where) noexcept {
  for (Place& place : places_) {
    if (place.callbacks == 0) place.where = where;
    if (place.where.line() == where.line() &&
        std::string_view(place.where.file_name()) == where.file_name()) {
      ++place.callbacks;
      return;
    }
  }
  ++elsewhere_;
}

void DroppedCallbacks::print() const noexcept {
  for (const auto& [where, callbacks] : places_) {
    if (callbacks == 0) return;
    log_line("a pool's destructor dropped ", callbacks, callbacks == 1 ? " callback" : " callbacks",
             " added at ", where.file_name(), ':', where.line(), "; call synchronize first");
  }
  if (elsewhere_ > 0) log_line("and ", elsewhere_, " added elsewhere");
}

}  // namespace detail
}  // namespace hodcart
