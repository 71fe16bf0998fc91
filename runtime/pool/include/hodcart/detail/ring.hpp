#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <boost/align/align_up.hpp>
#include <cstdint>
#include <cstdlib>
#include <hodcart/detail/tuning.hpp>
#include <memory>

namespace hodcart::detail {

/// Data that different threads write lies this far apart: processors fetch cache lines in pairs.
inline constexpr std::size_t cache_line_pair = 128;

inline void prefetch_to_write(const void* line) {
#if defined(__x86_64__)
  asm volatile("prefetchw (%0)" : : "r"(line));  // The built-in needs a flag to choose this one.
#else
  __builtin_prefetch(line, 1);
#endif
}

/// A bounded queue for any threads, after Dmitry Vyukov's. It takes no lock. Boost.Lockfree's queue
/// for many threads holds only trivial types, which rules out tensors.
///
/// A position is a lap in its high bits and a slot's index in its low ones. A slot's stamp is the
/// lap while it is free, and one more while it holds an element. A thread first claims a position,
/// by a sequentially consistent step that `is_empty` and `is_full` see at once, and then fills or
/// empties the slot. tests/model/ring.pml checks this.
template <class T>
class Ring {
  static_assert(std::is_nothrow_destructible_v<T>);

 public:
  using Position = std::uint64_t;
  static constexpr Position closed = Position{1} << 63;  // Beyond every position.

  // Zeros are free slots, so a page costs nothing until the ring gets that far.
  explicit Ring(std::size_t capacity)
      : capacity_(capacity),
        index_mask_(std::bit_ceil(capacity + 1) - 1),
        memory_(std::calloc(capacity + tuning::slots_ahead + 1, sizeof(Slot))),
        slots_(static_cast<Slot*>(boost::alignment::align_up(memory_.get(), alignof(Slot)))) {
    if (!memory_) throw std::bad_alloc();
  }
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring() {
    while (pop([](T& /*element*/) {})) continue;
  }

  /// Calls `make(place)`, which builds a T there and must not throw. Returns false if the ring is
  /// closed or the next slot is not yet free.
  template <class Make>
  bool push(Make make) {
    for (Position position = tail_.load(std::memory_order_relaxed); position < closed;) {
      Slot& slot = slots_[position & index_mask_];
      if (stamp_of(slot).load(std::memory_order_acquire) < lap_of(position)) return false;
      if (!tail_.compare_exchange_weak(position, after(position))) continue;
      prefetch_to_write(&slot + tuning::slots_ahead);
      make(static_cast<void*>(slot.bytes));
      stamp_of(slot).store(lap_of(position) + 1, std::memory_order_release);
      return true;
    }
    return false;
  }

  /// `push`, for a ring with one producer that is never closed. Its sequentially consistent step is
  /// the one that `seems_readable` sees, so consumers need not look at the producer's line.
  template <class Make>
  bool push_alone(Make make) {
    const Position position = tail_.load(std::memory_order_relaxed);
    Slot& slot = slots_[position & index_mask_];
    prefetch_to_write(&slot);  // Or a line that others poll would come twice: to read, to write.
    if (stamp_of(slot).load(std::memory_order_acquire) < lap_of(position)) return false;
    tail_.store(after(position), std::memory_order_relaxed);
    prefetch_to_write(&slot + tuning::slots_ahead);
    make(static_cast<void*>(slot.bytes));
    stamp_of(slot).store(lap_of(position) + 1);
    return true;
  }

  /// Gives the first element to `use`, which must not throw. Returns false if that is not yet in
  /// its slot, or does not lie before `end`.
  template <class Use, class Lost = void (*)()>
  bool pop(Use use, Position end = closed, Lost on_lost_race = [] {}) {
    for (Position position = head_.load(std::memory_order_relaxed); position < end;) {
      Slot& slot = slots_[position & index_mask_];
      if (stamp_of(slot).load(std::memory_order_acquire) <= lap_of(position)) return false;
      if (!head_.compare_exchange_strong(position, after(position))) {
        on_lost_race();
        position = head_.load(std::memory_order_relaxed);
        continue;
      }
      prefetch_to_write(&slot + tuning::slots_ahead);
      T* element = std::launder(reinterpret_cast<T*>(slot.bytes));
      use(*element);
      std::destroy_at(element);
      stamp_of(slot).store(next_lap(position), std::memory_order_release);
      return true;
    }
    return false;
  }

  void close() { tail_.fetch_or(closed); }
  [[nodiscard]] bool is_closed() const { return tail_.load() >= closed; }

  /// The positions after the last that was claimed for a pop, and for a push.
  [[nodiscard]] Position begin() const { return head_.load(); }
  [[nodiscard]] Position end() const { return tail_.load() & ~closed; }
  [[nodiscard]] bool is_empty() const {
    const Position head = head_.load();
    return end() == head;
  }
  [[nodiscard]] bool is_full() const {
    const Position tail = end();
    return head_.load() + index_mask_ + 1 == tail;
  }
  /// Whether `pop` or `push` would be worth trying. They leave the other side's line alone.
  [[nodiscard]] bool seems_readable() const {
    const Position head = head_.load();
    return stamp_of(slots_[head & index_mask_]).load() > lap_of(head);
  }
  [[nodiscard]] bool seems_writable() const {
    const Position tail = tail_.load(std::memory_order_relaxed);
    return stamp_of(slots_[tail & index_mask_]).load(std::memory_order_relaxed) >= lap_of(tail);
  }

 private:
  // A small slot lies within one cache line, and a large one starts on a line.
  struct alignas(std::max(alignof(T), std::min(std::bit_ceil(sizeof(Position) + sizeof(T)),
                                               cache_line_pair))) Slot {
    Position stamp;
    alignas(T) std::byte bytes[sizeof(T)];
  };
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };

  static std::atomic_ref<Position> stamp_of(Slot& slot) { return std::atomic_ref(slot.stamp); }
  [[nodiscard]] Position lap_of(Position position) const { return position & ~index_mask_; }
  [[nodiscard]] Position next_lap(Position position) const { return (position | index_mask_) + 1; }
  [[nodiscard]] Position after(Position position) const {
    return (position & index_mask_) + 1 == capacity_ ? next_lap(position) : position + 1;
  }

  const std::size_t capacity_;
  const Position index_mask_;
  const std::unique_ptr<void, Free> memory_;
  Slot* const slots_;
  alignas(cache_line_pair) std::atomic<Position> tail_ = 0;
  alignas(cache_line_pair) std::atomic<Position> head_ = 0;
};

}  // namespace hodcart::detail
