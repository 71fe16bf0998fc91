#pragma once

// Jobs that wait on channels can hold all the workers while the job that would serve them is still
// queued. A worker is then lent to a guest: another thread, which runs queued jobs as that worker.
// The threads of one worker take turns, so it still runs one job at a time. Each gives way only
// where its job sleeps in a wait of hodcart's. tests/model/seat.pml checks this.

#include <boost/intrusive/list.hpp>
#include <hodcart/detail/channel_core.hpp>
#include <hodcart/detail/promise.hpp>

namespace hodcart::detail {

inline constinit thread_local bool is_guest_thread = false;

/// What a thread sleeps for: a channel, or else a pool's jobs.
struct Wait {
  PoolId pool = PoolId::none;
  const ChannelCore* channel = nullptr;
  ChannelEnd end = ChannelEnd::receiving;
  Instant deadline = never;
};

/// The right to run as a worker. Its own thread has it at first.
class Seat {
 public:
  /// While it lives, the calling thread has left its seat. Its end waits to have it back.
  class Absence : public boost::intrusive::list_base_hook<> {
   public:
    Absence(Seat& seat, const Wait& reason);
    Absence(const Absence&) = delete;
    Absence& operator=(const Absence&) = delete;
    ~Absence();

    const Wait wait;
    const RunningJob* const job;  // The innermost.

   private:
    Seat& seat_;
  };

  /// If the seat is empty and nobody wants it, shows each absence to `visit`, and returns a number
  /// that changes whenever anyone sits down.
  std::optional<std::uint64_t> inspect_if_empty(c10::function_ref<void(const Absence&)> visit);
  /// Takes it for a guest, unless anyone has sat down since that inspection.
  [[nodiscard]] bool lend(std::uint64_t inspected);

  /// These are for the thread that has the seat.
  void end_loan();
  [[nodiscard]] bool has_guests() const { return guests_.load(std::memory_order_relaxed) != 0; }
  [[nodiscard]] bool is_wanted();
  /// Whether the job with that serial number is among the absent.
  [[nodiscard]] bool is_absent(std::uint64_t serial);
  /// For the worker's own thread, between jobs, since it gives way to nobody while it is idle.
  void wait_for_guests();

 private:
  void stand_up() HODCART_REQUIRES(mutex_);
  void sit_down(Lock& lock) HODCART_REQUIRES(mutex_);

  std::atomic<int> guests_ = 0;  // Changed under mutex_.
  Mutex mutex_;
  std::condition_variable vacated_;
  bool is_taken_ HODCART_GUARDED_BY(mutex_) = true;
  std::uint64_t sittings_ HODCART_GUARDED_BY(mutex_) = 0;
  std::uint64_t turns_given_ HODCART_GUARDED_BY(mutex_) = 0;  // To those who come back, in order.
  std::uint64_t turns_taken_ HODCART_GUARDED_BY(mutex_) = 0;
  boost::intrusive::list<Absence> absences_ HODCART_GUARDED_BY(mutex_);
};

}  // namespace hodcart::detail
