#pragma once

// Which channels a job or thread has used, and how they are told that a job has failed.

#include <hodcart/detail/channel_core.hpp>
#include <unordered_map>

#include "running_job.hpp"

namespace hodcart::detail {

class ChannelUses {
 public:
  ChannelUses() = default;
  ChannelUses(const ChannelUses&) = delete;
  ChannelUses& operator=(const ChannelUses&) = delete;
  ~ChannelUses();

  /// Those of the calling job or, outside of jobs, thread.
  static ChannelUses& of_caller();

  /// Null if it has not used that channel.
  ChannelUser* find(const ChannelCore& core);
  ChannelUser& add(ChannelCore& core);

 private:
  friend class FailingJob;

  // A user's weak pointer keeps any other channel from getting that address.
  std::unordered_map<const ChannelCore*, ChannelUser> users_;
  std::pair<const ChannelCore* const, ChannelUser>* last_ = nullptr;
  std::size_t size_after_sweep_ = 0;
};

/// While it lives, this thread releases the captures of a job that threw or was dropped. The
/// channels among them are told of that, and so are those that the job has used.
class FailingJob {
 public:
  /// The job is null if it never started.
  FailingJob(const RunningJob* job, std::exception_ptr error, bool is_failure) noexcept;
  FailingJob(const FailingJob&) = delete;
  FailingJob& operator=(const FailingJob&) = delete;
  ~FailingJob() { innermost_ = outer_; }

  /// For a copy of a channel that is being destroyed.
  static void note_release(ChannelCore& core) noexcept;

 private:
  void tell(ChannelCore& core) const noexcept;

  static inline constinit thread_local const FailingJob* innermost_ = nullptr;
  ChannelUses* const uses_;
  const std::exception_ptr error_;
  const bool is_failure_;
  const FailingJob* const outer_;
};

}  // namespace hodcart::detail
