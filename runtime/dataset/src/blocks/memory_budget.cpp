#include "memory_budget.hpp"

#include <hodcart/detail/waits.hpp>

#include <unistd.h>

namespace hodcart::detail {
namespace {

// A fork locks these in the order in which they stand, which is also the order of their use.
struct BudgetLocks {
  // It is never destroyed, because a static dataset may outlive it.
  static BudgetLocks& all() {
    static auto* const locks = new BudgetLocks;
    return *locks;
  }

  struct alignas(64) SlotLock {
    ForkSafeMutex mutex;
  };
  ForkSafeMutex of_budgets;
  std::array<SlotLock, 31> of_slots;
};

}  // namespace

ForkSafeMutex& MemoryBudget::mutex() { return BudgetLocks::all().of_budgets; }

ForkSafeMutex& MemoryBudget::mutex_of(const Slot& slot) {
  auto& locks = BudgetLocks::all().of_slots;
  return locks[reinterpret_cast<std::uintptr_t>(&slot) / sizeof(Slot) % locks.size()].mutex;
}

MemoryBudget& MemoryBudget::shared() {
  static auto* const budget = new MemoryBudget(0);
  return *budget;
}

void MemoryBudget::set_limits(std::int64_t usual, std::int64_t most) {
  usual_limit_ = usual;
  most_ = most;
}

// The fewest lanes are 16, and each holds the block that it reads and the next.
std::int64_t MemoryBudget::limit() const {
  constexpr std::int64_t blocks_of_lanes = 32;
  const std::int64_t largest = largest_blocks.empty() ? 0 : *largest_blocks.rbegin();
  return std::max(usual_limit_, std::min(largest, most_ / blocks_of_lanes) * blocks_of_lanes);
}

bool MemoryBudget::has_space(std::int64_t bytes) const {
  return bytes <= limit() - (used_ - finished_bytes_);
}

MemoryBudget::Slots* MemoryBudget::list_of(const Slot& slot) {
  switch (slot.state) {
    case BlockCache::State::decoding:
    case BlockCache::State::spilling:
      return &busy_;
    case BlockCache::State::in_memory:
      return slot.is_in_finished_list ? &finished_ : &needed_;
    default:
      return nullptr;
  }
}

void MemoryBudget::move(Slot& slot, BlockCache::State state, std::int64_t bytes) noexcept {
  const auto count = [&](std::int64_t held) {
    used_ += held;
    if (list_of(slot) == &finished_) finished_bytes_ += held;
    if (slot.state == BlockCache::State::spilling) spilling_bytes_ += held;
  };
  count(-slot.bytes_held);
  if (Slots* list = list_of(slot)) list->erase(list->iterator_to(slot));
  slot.state = state;
  slot.bytes_held = bytes;
  {
    const std::lock_guard lock(mutex_of(slot));
    slot.is_in_finished_list = slot.is_finished;
  }
  if (Slots* list = list_of(slot)) list->push_back(slot);
  count(bytes);
}

void MemoryBudget::refile(Slot& slot) noexcept {
  if (slot.state == BlockCache::State::in_memory) move(slot, slot.state, slot.bytes_held);
}

BlockCache::Decoded MemoryBudget::drop(Slot& slot) noexcept {
  constexpr std::int64_t little = 8;
  move(slot, BlockCache::State::absent, 0);
  const std::lock_guard lock(mutex_of(slot));
  slot.was_wasted = !slot.is_finished && slot.examples_read < slot.size.examples / little;
  slot.examples_read = 0;
  slot.is_finished = false;
  return std::exchange(slot.decoded, nullptr);
}

// Readers go on using the block in memory while it is written.
void MemoryBudget::spill(Slot& slot, std::shared_ptr<BlockCache> cache, Guard& guard) {
  BlockCache::Decoded block = slot.decoded;
  BlockCache::Decoded copy;
  try {
    std::promise<void> end;
    slot.end = end.get_future().share();
    slot.process = getpid();
    move(slot, BlockCache::State::spilling, slot.bytes_held);
    guard.unlock();
    try {
      copy = spilled(static_cast<const ExampleBlock&>(*block));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it can be decoded again.
    }
    guard.lock();
    end.set_value();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the same.
  }
  if (copy) {
    move(slot, BlockCache::State::on_disk, copy->bytes());
    const std::lock_guard lock(mutex_of(slot));
    slot.decoded = std::move(copy);
  } else {
    block = drop(slot);
  }
  guard.unlock();
  block = nullptr;
  cache = nullptr;
  guard.lock();
}

// A decoder of the user's may itself be waiting for this thread, so the wait has an end.
bool MemoryBudget::wait_for_busy(Guard& guard) {
  const auto busy = std::ranges::find(busy_, getpid(), &Slot::process);
  if (busy == busy_.end()) return false;
  const std::shared_future<void> end = busy->end;
  guard.unlock();
  bool has_ended = false;
  for (auto left = std::chrono::milliseconds(10'000); !has_ended && left.count() > 0;
       left -= WaitsEndWhen::interval) {
    has_ended = end.wait_for(WaitsEndWhen::interval) == std::future_status::ready;
    if (!has_ended) WaitsEndWhen::check();
  }
  guard.lock();
  return has_ended;
}

void MemoryBudget::make_space(std::int64_t bytes, Guard& guard, bool may_wait, const Slot* spared) {
  const auto oldest_in = [&](Slots& list) -> Slot* {
    for (Slot& slot : list) {
      if (&slot != spared && !slot.cache->weak_from_this().expired()) return &slot;
    }
    return nullptr;
  };
  while (bytes > usual_limit_ - used_) {
    if (Slot* finished = oldest_in(finished_)) {
      BlockCache::Decoded block = drop(*finished);
      guard.unlock();
      block = nullptr;
      guard.lock();
      continue;
    }
    if (bytes <= limit() - used_) return;
    Slot* needed = bytes > limit() - (used_ - spilling_bytes_) ? oldest_in(needed_) : nullptr;
    if (needed != nullptr) {
      if (auto cache = needed->cache->weak_from_this().lock())
        spill(*needed, std::move(cache), guard);
    } else if (!may_wait || !wait_for_busy(guard)) {
      return;
    }
  }
}

}  // namespace hodcart::detail
