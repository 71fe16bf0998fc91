#pragma once

#include "scheduler.hpp"

namespace hodcart::detail {

/// The driving thread's side of a pool: it counts pending jobs, waits for their ends and runs the
/// callbacks.
class alignas(apart) Driver {
 public:
  /// Held for the length of a driver call. It refuses a call from one of the pool's jobs and, when
  /// it notices one, a call that overlaps another thread's.
  class Turn {
   public:
    Turn(Driver& driver, const char* call);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    /// For calls that would have to run a callback inside another.
    void refuse_in_callback() const;

   private:
    Driver& driver_;
    const char* call_;
    const void* outer_;
  };

  Driver(Scheduler& scheduler, std::size_t capacity);

  void add(int worker, Task& task);
  /// Returns false if nothing is pending.
  bool see_one_end();
  /// Returns when no job of either kind is left.
  void drain();
  /// From now on an end is seen without its callback.
  void stop_callbacks() { runs_callbacks_ = false; }

  /// These three work from any thread.
  [[nodiscard]] std::uint64_t pending() const { return pending_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool is_full() const { return pending() >= capacity_; }
  [[nodiscard]] bool is_calling_thread() const;

  HighWater high_water;
  ByteMeter bytes;

 private:
  void make_room();
  template <class Check>
  void wait_for_ends(Check enough);
  [[nodiscard]] std::uint64_t running() const { return added_ - scheduler_.added_ended(); }
  bool find_unseen_end();
  bool see_answer();
  void see_ends(std::size_t worker, std::uint64_t most);
  void see_all_ends();
  void finish(Task& end) noexcept;

  Scheduler& scheduler_;
  const std::size_t capacity_;
  std::atomic<const void*> thread_ = nullptr;  // The thread that is inside a driver call.
  std::atomic<std::uint64_t> pending_ = 0;     // Added, and its end not yet seen.
  std::uint64_t added_ = 0;
  std::vector<std::uint64_t> quiet_ends_seen_;
  Yielder yielder_;
  std::size_t found_worker_ = 0;
  bool is_last_mailed_ = false;
  bool is_in_callback_ = false;
  bool runs_callbacks_ = true;
};

}  // namespace hodcart::detail
