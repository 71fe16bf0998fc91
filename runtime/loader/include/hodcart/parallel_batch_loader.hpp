#pragma once

#include <hodcart/loader.hpp>

namespace hodcart {

struct ParallelBatchLoaderOptions {
  std::int64_t training_batch_size = 1;
  std::int64_t evaluation_batch_size = 1;
  /// With 0, batches are filled on the calling thread.
  int threads = default_workers();
  std::uint64_t seed = 0;
  /// For both modes. Under a launcher with several ranks, `training` needs one.
  Shard shard{.is_chosen = false};
};

/// Torch7's class of this name, over two loaders that share a pool. Training draws with
/// replacement; evaluation, in which it starts, goes in order. One thread at a time may use it.
class ParallelBatchLoader {
 public:
  /// Throws Error for a bad option.
  ParallelBatchLoader(std::shared_ptr<const Dataset> training,
                      std::shared_ptr<const Dataset> evaluation,
                      const ParallelBatchLoaderOptions& options = {});
  ParallelBatchLoader(ParallelBatchLoader&&) noexcept;
  ParallelBatchLoader& operator=(ParallelBatchLoader&&) noexcept;
  ~ParallelBatchLoader();

  /// Each sets the mode and goes back to the first batch. From then until the next batch is asked
  /// for, and after an epoch's last batch, no example is being filled.
  void training();
  void evaluate();
  [[nodiscard]] bool is_training() const;

  /// These four are about the current mode. After a change of size, `next` goes on from the same
  /// example.
  void set_batch_size(std::int64_t batch_size);
  [[nodiscard]] std::int64_t batch_size() const;
  [[nodiscard]] std::int64_t num_batches() const;
  [[nodiscard]] std::int64_t num_examples() const;

  /// Blocks for a batch, and prefetches those after it. In training, going back to an earlier index
  /// gives new draws. Throws Error for an index out of range, and ExampleError.
  Batch get_batch(std::int64_t index);
  /// The batch after the last one given out; after an epoch's last, the first again.
  Batch next();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hodcart
