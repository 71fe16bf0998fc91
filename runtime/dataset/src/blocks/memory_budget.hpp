#pragma once

#include <boost/intrusive/list.hpp>
#include <hodcart/detail/block_cache.hpp>
#include <hodcart/detail/fork_safe_mutex.hpp>
#include <set>

namespace hodcart::detail {

/// Which blocks of some caches stay in memory. Every method needs `mutex()`, which all budgets
/// share: it is taken only when a block comes, goes or is finished.
class MemoryBudget {
 public:
  using Slot = BlockCache::Slot;
  using Guard = BlockCache::Guard;

  static ForkSafeMutex& mutex();
  static ForkSafeMutex& mutex_of(const Slot& slot);
  /// That of every cache without a `cache_bytes`.
  static MemoryBudget& shared();

  explicit MemoryBudget(std::int64_t limit) { set_limits(limit, limit); }

  /// It may go past `usual`, up to `most`, for blocks that are large and still needed.
  void set_limits(std::int64_t usual, std::int64_t most);
  [[nodiscard]] std::int64_t limit() const;
  [[nodiscard]] std::int64_t used() const { return used_; }
  /// The largest block of each of its caches.
  std::multiset<std::int64_t> largest_blocks;

  /// Whether that many more bytes fit without a block's going to disk.
  [[nodiscard]] bool has_space(std::int64_t bytes) const;
  /// Drops and spills blocks other than `spared` until that many more bytes fit. If it `may_wait`,
  /// it also waits for those that are being decoded. It gives up the lock meanwhile.
  void make_space(std::int64_t bytes, Guard& guard, bool may_wait, const Slot* spared = nullptr);

  /// Gives the slot another state, and counts `bytes` for it.
  void move(Slot& slot, BlockCache::State state, std::int64_t bytes) noexcept;
  /// After the slot has become finished, or ceased to be.
  void refile(Slot& slot) noexcept;
  /// Leaves the slot absent, and returns its block, to be destroyed outside the lock.
  [[nodiscard]] BlockCache::Decoded drop(Slot& slot) noexcept;

 private:
  using Slots = boost::intrusive::list<Slot>;

  [[nodiscard]] Slots* list_of(const Slot& slot);
  void spill(Slot& slot, std::shared_ptr<BlockCache> cache, Guard& guard);
  [[nodiscard]] bool wait_for_busy(Guard& guard);

  std::int64_t usual_limit_ = 0;
  std::int64_t most_ = 0;
  std::int64_t used_ = 0;  // With the estimates of the blocks that are being decoded.
  std::int64_t finished_bytes_ = 0;
  std::int64_t spilling_bytes_ = 0;
  Slots needed_;  // In each list, the oldest is first.
  Slots finished_;
  Slots busy_;
};

}  // namespace hodcart::detail
