#pragma once

// Every tuning constant of the pool and of channels. None bears on what is correct.

#include <chrono>
#include <cstddef>

namespace hodcart::detail::tuning {

using namespace std::chrono_literals;

/// About what it costs to sleep and be woken. A thread that waits spins for this long first, and
/// `parallel_for` cuts its ranges to take about this long.
inline constexpr std::chrono::nanoseconds spin_time = 30us;

/// A spinning thread yields after this many polls, about a microsecond, in case the thread that it
/// waits for needs its core.
inline constexpr int polls_per_yield = 24;

/// A delay that no user notices. A waiting driver lets ends pile up for this long, so that it does
/// not take a core from the workers for each one.
inline constexpr std::chrono::nanoseconds short_nap = 1ms;

/// Another core last had a ring's slots. Asking this far ahead overlaps their transfers.
inline constexpr std::size_t slots_ahead = 6;

/// Right behind a driver, a worker would pass each slot to and fro with it. So one that has caught
/// up with a stream of jobs looks away for this long for each of them, up to a third of a spin.
inline constexpr std::chrono::nanoseconds pause_per_job = 100ns;

/// Longer than a burst of work, such as a batch. Background jobs give way for this long before they
/// take turns with the others, and a thread that finds the machine busy stops spinning for as long.
inline constexpr std::chrono::nanoseconds long_while = 100ms;

}  // namespace hodcart::detail::tuning
