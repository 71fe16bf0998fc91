#pragma once

#include "scheduler.hpp"

namespace hodcart::detail {

/// The driving thread's side of a pool: it counts pending jobs, waits for their ends and runs the
/// callbacks. Only the thread that has the driver's role may use it, unless a comment says
/// otherwise.
class alignas(cache_line_pair) Driver {
 public:
  /// Holds the role for the length of a driver call. It refuses a call from one of the pool's jobs,
  /// and one that overlaps another thread's.
  class Call {
   public:
    Call(Driver& driver, const char* name);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();

    /// For calls that would have to run a callback inside another.
    void refuse_in_callback() const;

   private:
    Driver& driver_;
    const char* name_;
    bool is_outermost_;
  };

  Driver(Scheduler& scheduler, std::size_t capacity);

  void add(int worker, Task& task, const Writer& writer);
  /// Returns false if nothing is pending.
  bool see_one_end();
  /// Returns when no job of either kind is left, and no callback.
  void drain();

  /// The destructor's three steps. If a callback is destroying the pool, its callbacks are dropped,
  /// and `owner` is released, when the outermost Call ends.
  [[nodiscard]] bool take_role_for_good();
  void wait_for_jobs();
  void drop_callbacks(std::shared_ptr<void> owner) noexcept;

  /// These work from any thread.
  [[nodiscard]] std::uint64_t pending() const { return pending_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::int64_t unended() const;
  [[nodiscard]] bool is_full() const { return pending() >= capacity_; }
  [[nodiscard]] bool is_calling_thread() const;
  void add_to(PoolStats& stats) const;

 private:
  void make_room();
  void wait_for_ends(Condition is_enough);
  void sleep_until_an_end(Condition has_news);
  [[nodiscard]] bool have_all_ended() const;
  bool find_unseen_end();
  void see_ends(std::size_t worker, bool all);
  void see_all_ends();
  void run_callback(Task& end) noexcept;

  Scheduler& scheduler_;
  const std::size_t capacity_;
  std::atomic<const void*> thread_ = nullptr;  // The thread that has the role.
  std::atomic<std::uint64_t> pending_ = 0;     // Added, and its end not yet seen.
  std::atomic<std::uint64_t> added_ = 0;
  std::vector<std::uint64_t> ends_seen_;  // By worker.
  std::size_t found_worker_ = 0;
  bool is_in_callback_ = false;
  std::shared_ptr<void> destroyed_pool_;
  DroppedCallbacks dropped_;
  HighWater high_water_;
  ByteMeter bytes_;
};

}  // namespace hodcart::detail
