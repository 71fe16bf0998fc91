#pragma once

#include <exception>
#include <hodcart/error.hpp>
#include <memory>
#include <source_location>
#include <vector>

namespace hodcart {

/// What a job or its callback threw, and the call that added the job.
struct JobFailure {
  std::exception_ptr exception{};
  std::source_location where{};
};

/// One or more jobs failed. `what()` gives the first one's message and origin.
class JobError : public Error {
 public:
  explicit JobError(std::vector<JobFailure> failures);

  [[nodiscard]] const std::vector<JobFailure>& failures() const noexcept { return *failures_; }

 private:
  std::shared_ptr<const std::vector<JobFailure>> failures_;  // Copying an exception must not throw.
};

/// What a Future throws if its job was dropped before it started, and what a wait throws in a job
/// that is asked to stop. A job that lets it out has failed only if no stop was requested.
class JobCancelled : public Error {
 public:
  JobCancelled() : Error("the job was dropped before it started") {}
  explicit JobCancelled(const std::string& message) : Error(message) {}
};

}  // namespace hodcart
