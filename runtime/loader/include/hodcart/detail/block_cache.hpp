#pragma once

#include <c10/util/FunctionRef.h>

#include <functional>
#include <future>
#include <hodcart/dataset.hpp>
#include <hodcart/detail/fork_safe_mutex.hpp>
#include <list>

namespace hodcart::detail {

class DecodedBlock {
 public:
  virtual ~DecodedBlock() = default;
  [[nodiscard]] virtual std::int64_t bytes() const = 0;
};

/// A failure that decoding again would likely repeat. It stands for one pass over the block's
/// examples, since a decoder cannot tell every failed read from damage.
class DamagedBlock : public Error {
 public:
  using Error::Error;
};

/// One source's decoded blocks, within a limit. Any thread may use it, also in the child of a fork.
class BlockCache {
 public:
  using Decoded = std::shared_ptr<const DecodedBlock>;
  struct Size {
    std::int64_t examples = 0;
    std::int64_t bytes = 0;  // An estimate.
  };

  /// `source` names the data in messages. Without a `limit`, it takes what the lanes need, or else
  /// 1 GiB, or a quarter of this rank's memory if that is less.
  BlockCache(std::string source, const std::vector<Size>& sizes, std::optional<std::int64_t> limit,
             std::function<Decoded(std::size_t block)> decode);

  /// Decodes the block, or waits for the thread that does. `examples` of it will be read.
  [[nodiscard]] Decoded get(std::size_t block, std::int64_t examples);
  /// Whether it is missing. If so, `decode_ahead` decodes it, unless a reader comes first.
  [[nodiscard]] bool want(std::size_t block);
  /// Decodes it if it is still wanted. A failure is left for `get` to meet.
  void decode_ahead(std::size_t block) noexcept;
  /// How many blocks it is sure to hold at once: any number, if all of them fit.
  [[nodiscard]] std::int64_t capacity() const;
  /// Makes room for two blocks in each lane, or throws Error.
  void reserve_lanes(std::int64_t lanes);
  /// Makes room for blocks of that many bytes in all, or throws Error.
  void reserve_whole(std::int64_t bytes);

  /// These two never change, so an order may depend on them.
  [[nodiscard]] std::int64_t estimated_bytes(std::size_t block) const { return estimates_[block]; }
  [[nodiscard]] std::optional<std::int64_t> given_limit() const { return given_limit_; }

 private:
  struct Slot {
    Size size;
    Decoded decoded{};
    std::shared_future<Decoded> decoding{};  // It gives null after a failure.
    pid_t decoder = 0;                       // A thread of another process will never finish.
    std::string damage{};                    // Kept, or each of its examples would decode it again.
    std::int64_t refusals_left = 0;
    std::list<std::size_t>::iterator in_by_use{};
    std::int64_t awaited_until = 0;  // In `decodes_`, while nobody has read it.
    std::int64_t examples_read = 0;
    bool is_wanted = false;   // Or a late job would bring back a block that the lanes have left.
    bool was_wasted = false;  // It was evicted when little of it had been read.
  };
  using Guard = std::unique_lock<std::mutex>;

  [[nodiscard]] static bool is_on_the_way(const Slot& slot);
  /// It gives up the lock meanwhile.
  Decoded decode(std::size_t block, Guard& guard);
  [[nodiscard]] std::vector<Decoded> evict();
  void reserve(std::int64_t bytes, c10::function_ref<std::string()> what_needs);
  void report_thrashing(std::int64_t limit) const;

  const std::string source_;
  const std::optional<std::int64_t> given_limit_;
  const std::function<Decoded(std::size_t)> decode_;
  std::vector<std::int64_t> estimates_;
  std::vector<std::int64_t> largest_;  // The bytes of the largest 1, 2, 3 and more blocks.

  mutable ForkSafeMutex mutex_;  // Guards all below.
  std::vector<Slot> slots_;
  std::list<std::size_t> by_use_;  // The decoded ones, with the latest to be used last.
  std::int64_t limit_;
  std::int64_t used_ = 0;  // With the estimates of those on the way.
  std::int64_t reserved_blocks_ = 1;
  std::int64_t decodes_ = 0;
  std::int64_t wasted_decodes_ = 0;
};

/// A source's blocks, as runs of its examples.
std::shared_ptr<const Blocks> blocks_in(const std::shared_ptr<BlockCache>& cache,
                                        const std::vector<BlockCache::Size>& sizes);
/// The blocks of a dataset of `size` whose example i lies in the block of `inner_index(i)`. Null if
/// `inner` is, or lacks one of those examples.
std::shared_ptr<const Blocks> regrouped(const std::shared_ptr<const Blocks>& inner,
                                        std::int64_t size,
                                        c10::function_ref<std::int64_t(std::int64_t)> inner_index);
/// The dataset's blocks. Throws Error unless they hold each example once.
std::shared_ptr<const Blocks> checked_blocks(const Dataset& dataset);
/// Makes room in each of their caches for that many lanes or, with none, for all of them.
void reserve_lanes(const Blocks& blocks, std::int64_t lanes);

/// Remembers what `regrouped` gave, for a wrapper whose indices never change.
class RegroupedBlocks {
 public:
  std::shared_ptr<const Blocks> of(const Dataset& inner, std::int64_t size,
                                   c10::function_ref<std::int64_t(std::int64_t)> inner_index) const;

 private:
  mutable ForkSafeMutex mutex_;
  mutable std::shared_ptr<const Blocks> inner_;
  mutable std::shared_ptr<const Blocks> own_;
};

}  // namespace hodcart::detail
