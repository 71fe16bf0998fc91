#pragma once

#include <deque>
#include <hodcart/detail/decoding_ahead.hpp>

#include "pass.hpp"

namespace hodcart::detail {

/// A range of a pass's order, in which the examples stand block by block.
struct PassRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// What one job has computed.
struct PassChunk {
  PassPart part;
  std::vector<SkippedExample> failures{};
  std::chrono::steady_clock::duration time{};
};

/// Computes a pass on a pool of its own. The thread that made it gets the results, in order.
class PassRunner {
 public:
  /// Throws Error for a bad option or Field.
  PassRunner(const PassWork& work, const PassOptions& options);

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] const std::shared_ptr<const Schema>& schema() const { return schema_; }
  /// Null if the dataset has none.
  [[nodiscard]] const std::shared_ptr<const Blocks>& blocks() const { return blocks_; }
  [[nodiscard]] bool is_in_order() const { return !blocks_ || blocks_->examples.empty(); }

  /// Computes the ranges that `next` gives, until it gives none. `take` gets each chunk, and
  /// whether it is its range's last. Bad examples are reported, or thrown.
  void run(c10::function_ref<std::optional<PassRange>()> next,
           c10::function_ref<void(PassChunk& chunk, bool ends_range)> take);
  /// A chunk for each list of positions. Bad examples are only listed.
  std::vector<PassChunk> sample(const std::vector<std::vector<std::int64_t>>& positions,
                                FillContext& context);

  /// Tells the progress of examples that an earlier run or another rank has done.
  void count_done(std::int64_t examples);

 private:
  /// A range within one block.
  struct Piece {
    PassRange range;
    const Block* block = nullptr;
    bool ends_range = false;
    bool ends_block = false;
    std::int64_t fetched = 0;  // Up to here its examples have been fetched ahead.
  };

  void split_by_blocks(PassRange range, std::deque<Piece>& pieces) const;
  template <class Positions>
  PassChunk compute(const Positions& positions, FillContext& context,
                    std::int64_t most_failures) const;
  void fetch_ahead(Piece& piece, Fetching& fetching) const;
  void adapt_chunks(const PassChunk& chunk, std::int64_t examples);
  void refuse_random(const FillContext& context) const;

  const PassWork& work_;
  const PassOptions& options_;
  const std::shared_ptr<const Schema> schema_;
  const std::int64_t size_;
  const std::shared_ptr<const Blocks> blocks_;
  std::atomic<bool> is_stopped_ = false;
  std::int64_t chunk_examples_ = 1;
  std::int64_t done_ = 0;
  std::int64_t skipped_ = 0;
  std::chrono::steady_clock::time_point next_report_;
  Pool pool_;
};

}  // namespace hodcart::detail
