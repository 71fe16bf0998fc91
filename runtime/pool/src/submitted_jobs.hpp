#pragma once

#include "job_list.hpp"

namespace hodcart::detail {

/// The jobs that threads outside the pool submit. A ring, which takes no lock, stands in front of a
/// list. Each thread's jobs keep their order, because it leaves the ring alone while the list holds
/// any. tests/model/submitted_jobs.pml checks this.
///
/// A job that is dropped or run out of turn stays in the ring, without its captures, until a worker
/// meets it.
class SubmittedJobs {
 public:
  using Position = Ring<SharedPromise>::Position;

  explicit SubmittedJobs(std::size_t capacity) : ring_(capacity) {}

  /// Whoever reads false here comes before the next push, in the one order of such steps.
  [[nodiscard]] bool has_job() const { return !ring_.is_empty() || list_.has_job(); }

  // `cancel` empties the ring, and so what it must leave goes to the list.
  void push(const SharedPromise& job) noexcept {
    const auto write = [&](void* place) { ::new (place) SharedPromise(job); };
    if (job->kind == JobKind::posted || list_.has_job() || !ring_.push(write)) list_.push(job);
  }

  /// Null if there is none, or if the first is still on its way in.
  SharedPromise pop() noexcept {
    SharedPromise job = pop_from_ring();
    return job || !list_.has_job() || !ring_.is_empty() ? std::move(job) : list_.pop();
  }

  [[nodiscard]] Position end() const { return ring_.end(); }
  SharedPromise pop_from_ring(Position end = Ring<SharedPromise>::closed) noexcept {
    SharedPromise job;
    ring_.pop([&](SharedPromise& first) { job = std::move(first); }, end);
    return job;
  }
  [[nodiscard]] JobList& list() { return list_; }

 private:
  Ring<SharedPromise> ring_;
  JobList list_;
};

}  // namespace hodcart::detail
