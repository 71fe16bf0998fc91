#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <functional>
#include <hodcart/blocks.hpp>
#include <hodcart/example_error.hpp>
#include <hodcart/sampler.hpp>
#include <hodcart/shard.hpp>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace c10 {
struct Allocator;
}  // namespace c10

namespace hodcart {

class Pool;

enum class Order {
  sequential,
  shuffled,
  with_replacement,  ///< As many independent draws as there are examples.
  block_shuffled,    ///< Runs of neighbours in a random order, shuffled a few runs at a time.
  streamed,          ///< Shuffled, as many blocks at a time as fit in memory.
};

struct LoaderOptions {
  /// Rows in each of this rank's batches.
  std::int64_t batch_size = 1;
  Order order = Order::sequential;
  std::uint64_t seed = 0;
  /// By default `default_workers()`. With 0, batches are filled on the thread that reads them,
  /// which is the default for `from_torch`.
  std::optional<int> workers{};
  bool drop_last = false;
  /// Under a launcher with several ranks, a random order needs one.
  Shard shard{.is_chosen = false};

  /// A pool to run on, whose workers then replace `workers`. The loader only submits to it.
  std::shared_ptr<Pool> pool{};
  /// Batches in the making beyond the one being read. By default, enough to keep the workers busy,
  /// and fewer the larger they are.
  std::optional<int> prefetch{};
  /// Promises that the dataset, the sampler and the transform do not change between loops, so that
  /// prefetching may go on there.
  bool prefetch_next_epoch = false;

  /// For `with_replacement`: each example's relative chance.
  std::vector<double> weights{};
  /// For `block_shuffled`: the examples in a run, and the runs that are shuffled together. The
  /// first is also for `streamed` over a dataset without blocks.
  std::int64_t block_size = detail::default_block_size;
  std::int64_t blocks_mixed = 64;

  OnError on_error = OnError::fail;
  /// With `skip`, one pass over an epoch may skip this many. The next one throws.
  std::int64_t max_skipped = 100;
  /// Is told of each skipped example on the reading thread, just before its batch is given out. By
  /// default a line goes to the log.
  std::function<void(const SkippedExample&)> on_skip{};

  /// Page-locked batches, for copies of your own to the accelerator.
  bool pin_memory = false;
  /// An accelerator here gets each batch, from pinned memory, on a side stream.
  c10::Device device = c10::kCPU;

  /// Chooses the batches, in place of `order` and `batch_size`.
  Sampler sampler{};
  /// Where the batches of a sampler or of `max_tokens` do not divide among the ranks, the spare
  /// ranks may get empty ones.
  bool allow_empty_batches = false;
  /// Groups examples of like length into batches whose rows times their longest length is at most
  /// this. A `batch_size` above 1 also limits the rows. A dataset without lengths is read once to
  /// find them.
  std::optional<std::int64_t> max_tokens{};
  /// Changes, adds or removes a batch's tensors, on a worker, before any copy to a device. A ragged
  /// field is a List, and a padded one's lengths are under "NAME.lengths".
  std::function<void(Dict& tensors, Random& random)> transform{};
  /// For `streamed` and the sources of a mix: how many blocks all ranks together interleave. By
  /// default, as many as fit in 512 MiB, and data that fits is shuffled whole.
  std::optional<std::int64_t> lanes{};

  /// CPU memory for every tensor of a batch, such as `shared_allocator()`. Any worker calls it, for
  /// each batch, so it should have a cache. It must outlive the batches.
  c10::Allocator* allocator = nullptr;
};

}  // namespace hodcart
