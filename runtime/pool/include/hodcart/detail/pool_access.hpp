#pragma once

// What the libraries above the pool need of it.

#include <hodcart/pool.hpp>

namespace hodcart::detail {

struct PoolAccess {
  static PoolId id(const Pool& pool) { return pool.id_; }
  static Handoff handoff(const Pool& pool) { return pool.handoff_; }
  template <class Work>
  static auto submit(Pool& pool, JobKind kind, Work&& work,
                     std::source_location where = std::source_location::current()) {
    return pool.submit_as(kind, Pool::any_worker, std::forward<Work>(work), where);
  }
  /// Throws Error in the child of a fork.
  static void check_usable(const Pool& pool) { static_cast<void>(pool.state()); }
  static void count_bytes(const Pool& pool, const Writer& writer);
  /// Has the pool's destructor call `action` once the workers are gone.
  static void at_end(const Pool& pool, std::function<void()> action);
  /// Marks in the pool's trace, if it has one, that this thread has waited for a loader.
  static void trace_loader_wait(const Pool& pool, Instant since);
};

/// For jobs that claim parts of one piece of work, in the order of their submission. Waits until
/// one has ended: by then all is claimed, and those that are still queued are not needed.
void wait_for_one(const Pool& pool, std::span<Future<void>> jobs);

/// Whether the calling job's pool is being destroyed.
bool is_in_dying_pool();

/// Whether any pool has a job that has not ended, apart from those on this thread's stack.
bool has_other_jobs();
/// Has `exit` wait for no job. The caller then ends the process before any static is destroyed.
void forsake_jobs_at_exit();

/// Whether some thread has called `exit`, after which statics may be gone.
bool is_process_exiting();
/// For work that must not start during `exit`. A job, or the exiting thread, gets JobCancelled. Any
/// other thread waits here for the process to end, and gets it only if that takes `exit_timeout`.
void refuse_if_exiting(const Pool& pool);

}  // namespace hodcart::detail
