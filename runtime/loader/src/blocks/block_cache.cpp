#include <unistd.h>

#include <hodcart/detail/block_cache.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/machine.hpp>
#include <numeric>

namespace hodcart::detail {
namespace {

constexpr std::int64_t wasted_decodes_to_report = 16;

std::int64_t default_cache_bytes() {
  return std::min(std::int64_t{1} << 30, share_of_memory() / 4);
}

}  // namespace

BlockCache::BlockCache(std::string source, const std::vector<Size>& sizes,
                       std::optional<std::int64_t> limit,
                       std::function<Decoded(std::size_t)> decode)
    : source_(std::move(source)),
      given_limit_(limit),
      decode_(std::move(decode)),
      limit_(limit ? *limit : default_cache_bytes()) {
  if (limit_ < 0) fail("cache_bytes cannot be negative, but it is ", limit_);
  slots_.reserve(sizes.size());
  estimates_.reserve(sizes.size());
  for (const Size& size : sizes) {
    slots_.push_back({size});
    estimates_.push_back(size.bytes);
  }
  largest_ = estimates_;
  std::ranges::sort(largest_, std::greater());
  std::partial_sum(largest_.begin(), largest_.end(), largest_.begin());
}

bool BlockCache::is_on_the_way(const Slot& slot) {
  return slot.decoding.valid() && slot.decoder == getpid();
}

BlockCache::Decoded BlockCache::get(std::size_t block, std::int64_t examples) {
  Guard guard(mutex_);
  Slot& slot = slots_[block];
  slot.examples_read += examples;
  while (!slot.decoded) {
    if (slot.refusals_left > 0) {
      slot.refusals_left -= std::max<std::int64_t>(examples, 1);
      throw DamagedBlock(slot.damage);
    }
    if (!is_on_the_way(slot)) return decode(block, guard);
    const std::shared_future<Decoded> decoding = slot.decoding;
    guard.unlock();
    if (const Decoded& decoded = decoding.get()) return decoded;
    guard.lock();
  }
  by_use_.splice(by_use_.end(), by_use_, slot.in_by_use);
  return slot.decoded;
}

bool BlockCache::want(std::size_t block) {
  const Guard guard(mutex_);
  Slot& slot = slots_[block];
  return slot.is_wanted = !slot.decoded && slot.refusals_left <= 0 && !is_on_the_way(slot);
}

void BlockCache::decode_ahead(std::size_t block) noexcept try {
  Guard guard(mutex_);
  if (slots_[block].is_wanted) decode(block, guard);
} catch (...) {  // NOLINT(bugprone-empty-catch)
}

BlockCache::Decoded BlockCache::decode(std::size_t block, Guard& guard) {
  Slot& slot = slots_[block];
  std::promise<Decoded> promise;
  if (!slot.decoding.valid()) used_ += slot.size.bytes;
  slot.decoding = promise.get_future().share();
  slot.decoder = getpid();
  slot.is_wanted = false;
  ++decodes_;
  const bool thrashes = slot.was_wasted && ++wasted_decodes_ == wasted_decodes_to_report;
  const std::int64_t limit = limit_;

  Decoded decoded;
  std::vector<Decoded> evicted;
  try {
    evicted = evict();
    guard.unlock();
    evicted.clear();
    if (thrashes) report_thrashing(limit);
    decoded = decode_(block);
    guard.lock();
    slot.in_by_use = by_use_.insert(by_use_.end(), block);
    slot.awaited_until = decodes_ + std::ssize(by_use_);
  } catch (...) {
    if (!guard.owns_lock()) guard.lock();
    used_ -= slot.size.bytes;
    slot.decoding = {};
    promise.set_value(nullptr);
    try {
      throw;
    } catch (const DamagedBlock& error) {
      slot.damage = error.what();
      slot.refusals_left = slot.size.examples;
      throw;
    }
  }
  used_ += decoded->bytes() - slot.size.bytes;
  slot.size.bytes = decoded->bytes();
  slot.decoded = decoded;
  slot.decoding = {};
  promise.set_value(decoded);
  evicted = evict();
  guard.unlock();
  return decoded;
}

std::vector<BlockCache::Decoded> BlockCache::evict() {
  constexpr std::int64_t little = 8;
  std::vector<Decoded> evicted;
  // One that was decoded ahead must outlast those that the lanes have finished.
  const auto is_awaited = [&](std::size_t block) {
    return slots_[block].examples_read == 0 && slots_[block].awaited_until > decodes_;
  };
  while (used_ > limit_ && std::ssize(by_use_) > (given_limit_ ? 1 : reserved_blocks_)) {
    const auto oldest = std::ranges::find_if_not(by_use_, is_awaited);
    Slot& slot = slots_[oldest == by_use_.end() ? by_use_.front() : *oldest];
    evicted.push_back(std::move(slot.decoded));
    by_use_.erase(slot.in_by_use);
    used_ -= slot.size.bytes;
    slot.was_wasted = std::exchange(slot.examples_read, 0) < slot.size.examples / little;
  }
  return evicted;
}

std::int64_t BlockCache::capacity() const {
  const Guard guard(mutex_);
  const auto too_many = std::ranges::upper_bound(largest_, limit_);
  return too_many == largest_.end() ? std::numeric_limits<std::int64_t>::max()
                                    : too_many - largest_.begin();
}

void BlockCache::reserve_lanes(std::int64_t lanes) {
  const std::int64_t blocks = std::min(2 * lanes, std::ssize(largest_));
  reserve(blocks == 0 ? 0 : largest_[blocks - 1],
          [&] { return concat(lanes, " lanes of two blocks need "); });
  const Guard guard(mutex_);
  reserved_blocks_ = std::max(reserved_blocks_, blocks);
}

void BlockCache::reserve_whole(std::int64_t bytes) {
  reserve(bytes, [] { return std::string("shuffling it whole needs "); });
}

void BlockCache::reserve(std::int64_t bytes, c10::function_ref<std::string()> what_needs) {
  if (const Guard guard(mutex_); bytes <= limit_) return;
  const std::int64_t memory = share_of_memory();
  if (given_limit_ || bytes > memory / 2) {
    fail(source_, ": ", what_needs(), bytes, " bytes, but ",
         given_limit_ ? concat("cache_bytes is ", *given_limit_)
                      : concat("that is over half of this process's ", memory),
         "; raise cache_bytes, or use fewer lanes");
  }
  const Guard guard(mutex_);
  limit_ = std::max(limit_, bytes);
}

void BlockCache::report_thrashing(std::int64_t limit) const {
  const std::string text =
      concat("hodcart: ", source_, ": blocks are decoded again and again for a few examples each, ",
             "since the data has about ", largest_.back(), " bytes and the cache holds ", limit,
             ". Use Order::streamed, or raise cache_bytes.\n");
  std::fputs(text.c_str(), stderr);
}

}  // namespace hodcart::detail
