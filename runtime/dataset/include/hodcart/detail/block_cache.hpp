#pragma once

// Decoded blocks, within the memory budget of the process and with the disk cache behind it.
//
// A block in memory is either *needed* or *finished*. It is finished once as many examples have
// been read as it has, or once an order that announced it has left it. To make space, finished
// blocks are dropped, and only then are needed ones moved to disk. So whatever the order, a block
// is decoded again only after it has served a pass.

#include <c10/util/FunctionRef.h>

#include <boost/intrusive/list_hook.hpp>
#include <functional>
#include <future>
#include <hodcart/detail/example_block.hpp>

namespace hodcart::detail {

class MemoryBudget;

/// One source's blocks. Any thread may use it, also in the child of a fork. It must be owned by a
/// shared_ptr.
class BlockCache : public std::enable_shared_from_this<BlockCache> {
 public:
  using Decoded = std::shared_ptr<const DecodedBlock>;
  using InMemory = std::shared_ptr<const ExampleBlock>;
  struct Size {
    std::int64_t examples = 0;
    std::int64_t bytes = 0;  // An estimate.
  };

  /// `source` names the data in messages. With a `limit`, it has a budget of its own.
  BlockCache(std::string source, const std::vector<Size>& sizes, std::optional<std::int64_t> limit,
             std::function<InMemory(std::size_t block)> decode);
  BlockCache(const BlockCache&) = delete;
  BlockCache& operator=(const BlockCache&) = delete;
  ~BlockCache();

  /// Decodes the block, or waits for the thread that does. `examples` of it will be read. An Error
  /// that says it is damaged or unsupported stands for one pass over its examples.
  [[nodiscard]] Decoded get(std::size_t block, std::int64_t examples);
  /// The same with a decoder of the caller's.
  [[nodiscard]] Decoded get(std::size_t block, std::int64_t examples,
                            c10::function_ref<InMemory()> decode);
  /// Null if it would have to be decoded. It counts no reads.
  [[nodiscard]] Decoded find(std::size_t block) const;
  void count_reads(std::size_t block, std::int64_t examples);

  /// Says that an order is about to read the block in one stretch. Returns whether `decode_ahead`
  /// has anything to do.
  [[nodiscard]] bool announce(std::size_t block);
  /// Decodes it, unless that would move another to disk. A failure is left for `get` to meet.
  void decode_ahead(std::size_t block) noexcept;
  /// Says that the order has read all that it will of an announced block.
  void leave(std::size_t block) noexcept;
  /// Drops it at once if all of its examples have been read.
  void drop_if_read(std::size_t block) noexcept;

  /// The bytes of its budget, at present.
  [[nodiscard]] std::int64_t limit() const;
  /// These never change, so an order may depend on them.
  [[nodiscard]] std::int64_t estimated_bytes(std::size_t block) const {
    return slots_[block].size.bytes;
  }
  [[nodiscard]] std::size_t block_count() const { return slots_.size(); }
  [[nodiscard]] std::optional<std::int64_t> given_limit() const { return given_limit_; }

  /// Logs that the blocks fit neither memory nor disk, unless that has been said.
  void report_thrashing(std::string_view advice);

  /// Has the budget of the process follow HODCART_MEMORY and the limits as they are now. It reads
  /// the environment, so it is not for workers.
  static void update_shared_budget();
  /// What that budget has left. It reads the environment too.
  static std::int64_t unused_shared_bytes();

  /// A source that has lengths sets these, for `WantingLengths`. The second may decline.
  std::function<void(std::size_t block, bool keeps)> measure_block;
  std::function<void()> measure_all_and_store;

 private:
  friend class MemoryBudget;

  enum class State { absent, decoding, in_memory, spilling, on_disk };

  /// A hit takes only the slot's own lock, which it shares with few others. Where both are taken,
  /// the lock of the budgets comes first.
  struct Slot : boost::intrusive::list_base_hook<> {
    BlockCache* cache = nullptr;
    Size size;

    // These are guarded by the slot's lock. Changing `decoded` takes both locks.
    Decoded decoded;
    std::int64_t examples_read = 0;
    std::int64_t unannounced_reads = 0;
    bool is_announced = false;
    bool is_finished = false;

    // These are guarded by the lock of the budgets.
    State state = State::absent;
    bool is_in_finished_list = false;
    bool is_due = false;           // It was announced, and no thread has decoded it since.
    bool was_wasted = false;       // It was dropped when little of it had been read.
    std::int64_t bytes_held = 0;   // What it counts for in its budget.
    std::shared_future<void> end;  // Of its decoding or spilling.
    pid_t process = 0;             // A thread of another process will never bring that end.
    std::optional<Error> damage;   // It is kept, or each of its examples would decode it again.
    std::int64_t refusals_left = 0;
  };
  using Guard = std::unique_lock<std::mutex>;

  [[nodiscard]] static bool is_on_the_way(const Slot& slot);
  /// Under the slot's lock. Returns whether the slot has become finished, or ceased to be.
  [[nodiscard]] static bool add_reads(Slot& slot, std::int64_t examples);
  /// It gives up the lock meanwhile. It is null if another thread has come first.
  Decoded decode(Slot& slot, Guard& guard, c10::function_ref<InMemory()> decode);

  const std::string source_;
  const std::optional<std::int64_t> given_limit_;
  const std::function<InMemory(std::size_t)> decode_;
  const std::unique_ptr<MemoryBudget> own_budget_;
  MemoryBudget& budget_;
  std::vector<Slot> slots_;
  std::int64_t largest_bytes_ = 0;
  std::atomic<int> wasted_decodes_ = 0;
  std::atomic<bool> has_reported_ = false;
};

}  // namespace hodcart::detail
