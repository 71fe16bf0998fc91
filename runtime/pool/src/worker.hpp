#pragma once

#include "job_list.hpp"
#include "seat.hpp"
#include "task_queue.hpp"
#include "trace.hpp"

namespace hodcart::detail {

/// Adds to a counter that only the calling thread writes.
inline void bump(std::atomic<std::uint64_t>& counter, std::uint64_t step = 1) {
  counter.store(counter.load(std::memory_order_relaxed) + step, std::memory_order_release);
}

/// What belongs to one worker. One more of these, with no thread, stands for all other threads.
struct alignas(cache_line_pair) Worker {
  Worker(int number, std::size_t capacity) : index(number), bound(capacity), ends(capacity) {}

  const int index;
  TaskQueue<PrivateTaskRing> bound;  // From the driver.
  TaskQueue<PrivateTaskRing> ends;   // To the driver: the callbacks.
  JobList submitted;                 // By its jobs. Other workers steal from it.

  // An end is counted after the job's captures are released, and its callback is in `ends`.
  alignas(cache_line_pair) std::atomic<std::uint64_t> added_ended = 0;
  alignas(cache_line_pair) std::atomic<std::uint64_t> submitted_ended = 0;
  std::atomic<std::uint64_t> submitted_count = 0;
  std::atomic<std::uint64_t> dropped = 0;
  std::atomic<std::source_location> running{};  // Its line is 0 between jobs.
  HighWater high_water;
  IdleMeter idle;
  ByteMeter bytes;

  Seat seat;

  // Only the thread in its seat uses these.
  at::Generator generator;  // Made on first use.
  std::uint64_t jobs_started = 0;
  std::size_t ends_in_nap = 0;
  unsigned next_queue = 0;
  std::size_t next_victim = 0;
  std::optional<TraceBuffer> trace;
};

}  // namespace hodcart::detail
