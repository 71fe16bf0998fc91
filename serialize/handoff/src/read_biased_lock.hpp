#pragma once

// A readers-writer lock whose readers, while writes are rare, write to no shared cache line. The
// idea is that of BRAVO, by Dave Dice and Alex Kogan. On 2 cores a Hash is an eighth faster
// with it than with a `pthread_rwlock_t`.
//
// A reader either counts itself in the lock's word or sets its own thread's mark. Marks make a
// write dearer, since the writer must look at all of them. So they may be used only once the lock
// has been read as many times as there are marks with no write between. tests/model checks this.

#include <array>
#include <atomic>
#include <cstdint>
#include <hodcart/detail/spin_lock.hpp>

namespace hodcart::detail {

class ReadBiasedLock {
  struct alignas(128) Mark {  // Two cache lines, because processors fetch them in pairs.
    std::atomic<const ReadBiasedLock*> reading = nullptr;
  };
  static constexpr std::size_t mark_count = 64;

 public:
  /// Several locks may share these. A thread that finds its mark taken counts itself instead.
  using Marks = std::array<Mark, mark_count>;

  class Reading {
   public:
    Reading(ReadBiasedLock& lock, Marks& marks) : lock_(lock), mark_(&marks[own_mark()]) {
      if (lock.set_mark(*mark_)) return;
      mark_ = nullptr;
      lock.count_in();
    }
    Reading(const Reading&) = delete;
    Reading& operator=(const Reading&) = delete;
    ~Reading() {
      if (mark_ == nullptr) {
        lock_.word_.fetch_sub(one_reader, std::memory_order_release);
      } else {
        mark_->reading.store(nullptr, std::memory_order_release);
      }
    }

   private:
    ReadBiasedLock& lock_;
    Mark* mark_;
  };

  /// It keeps out readers only: writers must take turns by other means.
  class Writing {
   public:
    Writing(ReadBiasedLock& lock, const Marks& marks) : lock_(lock) {
      const bool had_open_marks = are_marks_open(lock.word_.fetch_add(writing));
      wait_until([&] { return (lock.word_.load() & readers) == 0; });
      if (!had_open_marks) return;
      for (const Mark& mark : marks) wait_until([&] { return mark.reading.load() != &lock; });
    }
    Writing(const Writing&) = delete;
    Writing& operator=(const Writing&) = delete;
    ~Writing() { lock_.word_.fetch_and(readers, std::memory_order_release); }

   private:
    ReadBiasedLock& lock_;
  };

 private:
  // From its low end, the word holds the counted readers, the reads since the last write, and a
  // bit.
  static constexpr std::uint64_t one_reader = 1;
  static constexpr std::uint64_t one_read = std::uint64_t{1} << 32;
  static constexpr std::uint64_t readers = one_read - 1;
  static constexpr std::uint64_t writing = std::uint64_t{1} << 63;

  static bool are_marks_open(std::uint64_t word) {
    return word >= mark_count * one_read && word < writing;
  }

  static std::size_t own_mark() {
    static std::atomic<std::size_t> threads = 0;
    thread_local const std::size_t own = threads.fetch_add(1) % mark_count;
    return own;
  }

  // Most waits are for one look-up or store, but some are for a rehash or a preempted thread.
  template <class Check>
  static void wait_until(Check holds) {
    for (Backoff backoff; !holds();) backoff.pause();
  }

  bool set_mark(Mark& mark) const {
    const ReadBiasedLock* nobody = nullptr;
    if (!are_marks_open(word_.load(std::memory_order_relaxed))) return false;
    if (!mark.reading.compare_exchange_strong(nobody, this)) return false;
    // Either this sees the next writer, or that writer sees the mark.
    if (are_marks_open(word_.load())) return true;
    mark.reading.store(nullptr, std::memory_order_release);
    return false;
  }

  void count_in() {
    // The reads stop being counted once the marks are open, so that they cannot overflow.
    const std::uint64_t read = are_marks_open(word_.load(std::memory_order_relaxed)) ? 0 : one_read;
    while (word_.fetch_add(one_reader + read, std::memory_order_acquire) >= writing) {
      word_.fetch_sub(one_reader, std::memory_order_relaxed);
      wait_until([&] { return word_.load(std::memory_order_relaxed) < writing; });
    }
  }

  std::atomic<std::uint64_t> word_ = 0;
};

}  // namespace hodcart::detail
