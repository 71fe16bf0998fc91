#pragma once

#include "queues.hpp"

namespace hodcart::detail {

/// Carries a lone job to a worker, and its end back, in the same cache line. Through the queues
/// they take a line each, and twice as long between distant cores. tests/model checks this.
///
/// The turn is odd from when a job is posted, and even from when it is answered. A job need not be
/// answered here, but the driver must have seen its end before it posts another.
class Mailbox {
 public:
  /// For the driver.
  void post(Task& job) {
    fill(job);
    turn_.store((turn_.load(std::memory_order_relaxed) + 1) | 1, std::memory_order_release);
  }
  [[nodiscard]] bool has_answer() const {
    const std::uint64_t turn = poll();
    return turn % 2 == 0 && turn != collected_;
  }
  /// After `has_answer`. `end` must be empty.
  void collect(Task& end) {
    collected_ = turn_.load(std::memory_order_relaxed);
    end.relocate(content());
  }

  /// For any thread.
  [[nodiscard]] bool has_task() const {
    const std::uint64_t turn = poll();
    return turn > claimed_.load(std::memory_order_relaxed);
  }
  /// `job` must be empty. It does not write to the line that the driver is polling.
  bool pop(Task& job) {
    const std::uint64_t turn = poll();
    std::uint64_t claimed = claimed_.load(std::memory_order_relaxed);
    if (turn <= claimed ||
        !claimed_.compare_exchange_strong(claimed, turn + 1, std::memory_order_relaxed)) {
      return false;
    }
    job.relocate(content());
    return true;
  }
  /// For the thread that ends the job. `end` may be empty.
  void answer(Task& end) {
    fill(end);
    turn_.store(claimed_.load(std::memory_order_relaxed), std::memory_order_release);
  }

 private:
  // More than 24 bytes of captures reach the next cache line. These two fetch it with the first.
  [[nodiscard]] std::uint64_t poll() const {
    __builtin_prefetch(&bytes_.back());
    return turn_.load(std::memory_order_acquire);
  }
  void fill(Task& task) {
    prefetch_to_write(&bytes_.back());
    ::new (bytes_.data()) Task(std::move(task));
  }
  Task& content() { return *std::launder(reinterpret_cast<Task*>(bytes_.data())); }

  alignas(apart) std::atomic<std::uint64_t> turn_ = 0;
  alignas(Task) std::array<std::byte, sizeof(Task)> bytes_{};
  alignas(apart) std::atomic<std::uint64_t> claimed_ = 0;  // The turn after that of the last job.
  alignas(apart) std::uint64_t collected_ = 0;             // The turn of the last answer.
};

}  // namespace hodcart::detail
