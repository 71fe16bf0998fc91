#include <unistd.h>

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/machine.hpp>
#include <hodcart/detail/waits.hpp>

#include "memory_budget.hpp"

namespace hodcart::detail {
namespace {

// A decoder may read from another cache, and must then not wait for its own end.
constinit thread_local int decodes_on_this_thread = 0;

std::unique_ptr<MemoryBudget> budget_of(std::optional<std::int64_t> limit) {
  if (limit && *limit < 0) fail("cache_bytes cannot be negative, but it is ", *limit);
  return limit ? std::make_unique<MemoryBudget>(*limit) : nullptr;
}

}  // namespace

void BlockCache::update_shared_budget() {
  constexpr std::int64_t usual_bytes = std::int64_t{1} << 30;
  MemoryBudget& budget = MemoryBudget::shared();
  Guard guard(MemoryBudget::mutex());
  const std::int64_t held = budget.used();
  guard.unlock();
  const std::optional<std::int64_t> given = bytes_from_env("HODCART_MEMORY");
  const std::int64_t share = given ? 0 : share_of_memory(held);
  guard.lock();
  budget.set_limits(given.value_or(std::min(usual_bytes, share / 4)), given.value_or(share / 2));
}

std::int64_t BlockCache::unused_shared_bytes() {
  update_shared_budget();
  const Guard guard(MemoryBudget::mutex());
  return MemoryBudget::shared().limit() - MemoryBudget::shared().used();
}

BlockCache::BlockCache(std::string source, const std::vector<Size>& sizes,
                       std::optional<std::int64_t> limit,
                       std::function<InMemory(std::size_t)> decode)
    : source_(std::move(source)),
      given_limit_(limit),
      decode_(std::move(decode)),
      own_budget_(budget_of(limit)),
      budget_(own_budget_ ? *own_budget_ : MemoryBudget::shared()),
      slots_(sizes.size()) {
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    slots_[i].cache = this;
    slots_[i].size = sizes[i];
    largest_bytes_ = std::max(largest_bytes_, sizes[i].bytes);
  }
  const Guard guard(MemoryBudget::mutex());
  budget_.largest_blocks.insert(largest_bytes_);
}

// The blocks themselves go with the slots, outside the lock.
BlockCache::~BlockCache() {
  const Guard guard(MemoryBudget::mutex());
  for (Slot& slot : slots_) budget_.move(slot, State::absent, 0);
  budget_.largest_blocks.erase(budget_.largest_blocks.find(largest_bytes_));
}

bool BlockCache::is_on_the_way(const Slot& slot) {
  return slot.state == State::decoding && slot.process == getpid();
}

bool BlockCache::add_reads(Slot& slot, std::int64_t examples) {
  const bool was_finished = slot.is_finished;
  if (was_finished) slot.examples_read = 0;
  slot.examples_read += examples;
  if (!slot.is_announced) slot.unannounced_reads += examples;
  slot.is_finished = slot.examples_read >= slot.size.examples;
  if (slot.is_finished) slot.unannounced_reads = 0;
  return slot.is_finished != was_finished;
}

BlockCache::Decoded BlockCache::find(std::size_t block) const {
  const std::lock_guard lock(MemoryBudget::mutex_of(slots_[block]));
  return slots_[block].decoded;
}

void BlockCache::count_reads(std::size_t block, std::int64_t examples) {
  Slot& slot = slots_[block];
  if (const std::lock_guard lock(MemoryBudget::mutex_of(slot)); !add_reads(slot, examples)) return;
  const Guard guard(MemoryBudget::mutex());
  budget_.refile(slot);
}

BlockCache::Decoded BlockCache::get(std::size_t block, std::int64_t examples) {
  return get(block, examples, [&] { return decode_(block); });
}

BlockCache::Decoded BlockCache::get(std::size_t block, std::int64_t examples,
                                    c10::function_ref<InMemory()> decode_block) {
  Slot& slot = slots_[block];
  Decoded decoded;
  if (const std::lock_guard lock(MemoryBudget::mutex_of(slot)); slot.decoded) {
    decoded = slot.decoded;
    if (!add_reads(slot, examples)) return decoded;
  }
  Guard guard(MemoryBudget::mutex());
  if (decoded) {
    budget_.refile(slot);
    return decoded;
  }
  while (!decoded) {
    if (slot.decoded) {
      decoded = slot.decoded;
    } else if (slot.refusals_left > 0) {
      slot.refusals_left -= std::max<std::int64_t>(examples, 1);
      throw Error(slot.damage->what(), slot.damage->kind());
    } else if (is_on_the_way(slot)) {
      const std::shared_future<void> end = slot.end;
      guard.unlock();
      wait_unless_over(end);
      guard.lock();
    } else {
      decoded = decode(slot, guard, decode_block);
    }
  }
  guard.unlock();
  count_reads(block, examples);
  return decoded;
}

BlockCache::Decoded BlockCache::decode(Slot& slot, Guard& guard,
                                       c10::function_ref<InMemory()> decode_block) {
  constexpr int wasted_decodes_to_report = 16;
  budget_.make_space(slot.size.bytes, guard, /*may_wait=*/decodes_on_this_thread == 0);
  if (slot.decoded || is_on_the_way(slot) || slot.refusals_left > 0) return nullptr;

  std::promise<void> end;  // However this function is left, its waiters then wake.
  slot.end = end.get_future().share();
  slot.process = getpid();
  slot.is_due = false;
  const bool thrashes = slot.was_wasted && ++wasted_decodes_ == wasted_decodes_to_report;
  budget_.move(slot, State::decoding, slot.size.bytes);
  guard.unlock();

  Decoded decoded;
  ++decodes_on_this_thread;
  try {
    if (thrashes) report_thrashing("");
    decoded = decode_block();
  } catch (...) {
    --decodes_on_this_thread;
    guard.lock();
    budget_.move(slot, State::absent, 0);
    end.set_value();
    try {
      throw;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::damaged && error.kind() != ErrorKind::unsupported) throw;
      slot.damage = Error(error.what(), error.kind());
      slot.refusals_left = slot.size.examples;
      throw;
    }
  }
  --decodes_on_this_thread;
  const std::int64_t bytes = decoded->bytes();
  guard.lock();
  budget_.move(slot, State::in_memory, bytes);
  {
    const std::lock_guard lock(MemoryBudget::mutex_of(slot));
    slot.decoded = decoded;
  }
  end.set_value();
  budget_.make_space(0, guard, /*may_wait=*/false, &slot);  // The estimate may have been too low.
  return decoded;
}

bool BlockCache::announce(std::size_t block) {
  Slot& slot = slots_[block];
  bool is_new = false;
  {
    const std::lock_guard lock(MemoryBudget::mutex_of(slot));
    is_new = !std::exchange(slot.is_announced, true);
    if (!is_new && slot.decoded) return false;
    if (is_new && slot.is_finished) {
      slot.is_finished = false;
      slot.examples_read = 0;
    }
  }
  const Guard guard(MemoryBudget::mutex());
  if (is_new) {
    slot.is_due = !slot.decoded;
    budget_.refile(slot);
  }
  return slot.is_due && !slot.decoded && !is_on_the_way(slot) && slot.refusals_left <= 0 &&
         budget_.has_space(slot.size.bytes);
}

void BlockCache::decode_ahead(std::size_t block) noexcept try {
  Slot& slot = slots_[block];
  Decoded decoded;  // It may be the last owner, and so goes after the lock.
  Guard guard(MemoryBudget::mutex());
  if (!slot.is_due || slot.decoded || is_on_the_way(slot)) return;
  if (budget_.has_space(slot.size.bytes))
    decoded = decode(slot, guard, [&] { return decode_(block); });
} catch (...) {  // NOLINT(bugprone-empty-catch)
}

// A block that is also read out of turn, as the documents of packed rows may be, is still needed.
void BlockCache::leave(std::size_t block) noexcept {
  constexpr std::int64_t few = 16;
  Slot& slot = slots_[block];
  Decoded on_disk;
  const Guard guard(MemoryBudget::mutex());
  slot.is_due = false;
  {
    const std::lock_guard lock(MemoryBudget::mutex_of(slot));
    slot.is_announced = false;
    if (!slot.decoded || slot.unannounced_reads > slot.size.examples / few) return;
    slot.is_finished = true;
  }
  budget_.refile(slot);
  if (slot.state == State::on_disk) on_disk = budget_.drop(slot);
}

void BlockCache::drop_if_read(std::size_t block) noexcept {
  Slot& slot = slots_[block];
  Decoded dropped;  // It may be the last owner, and so goes after the lock.
  const Guard guard(MemoryBudget::mutex());
  if (slot.state != State::in_memory || !slot.is_in_finished_list) return;
  {
    const std::lock_guard lock(MemoryBudget::mutex_of(slot));
    if (slot.is_announced || slot.examples_read < slot.size.examples) return;
  }
  dropped = budget_.drop(slot);
}

std::int64_t BlockCache::limit() const {
  const Guard guard(MemoryBudget::mutex());
  return budget_.limit();
}

void BlockCache::report_thrashing(std::string_view advice) {
  if (has_reported_.exchange(true)) return;
  log_line(source_,
           ": in this order its blocks are decoded again and again, since they fit neither ",
           limit(), " bytes of memory nor the disk cache; ", advice, "raise ",
           given_limit_ ? "cache_bytes" : "HODCART_MEMORY",
           ", or give HODCART_CACHE and HODCART_CACHE_BYTES more space");
}

}  // namespace hodcart::detail
