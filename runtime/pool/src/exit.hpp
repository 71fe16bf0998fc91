#pragma once

// What `exit` does to the pools that are still alive, before any static is destroyed.

#include <atomic>
#include <chrono>
#include <cstdint>

namespace hodcart::detail {

enum class ExitPhase : std::uint8_t { running, draining, drained };
inline constinit std::atomic<ExitPhase> exit_phase = ExitPhase::running;

/// For a thread that makes a pool, and for a worker.
void watch_for_exit();
void watch_for_exit_in_jobs();

/// Holds back a thread that would add jobs while `exit` waits for the last of them.
void wait_out_exit();
inline void wait_if_exiting() {
  if (exit_phase.load(std::memory_order_relaxed) == ExitPhase::draining) [[unlikely]] {
    wait_out_exit();
  }
}

/// Whether this is the thread that has called `exit`.
bool is_exiting_thread();

}  // namespace hodcart::detail
