#pragma once

#include <mutex>

#include "table_block.hpp"

namespace hodcart::detail {

/// The blocks that opening a table has had to decode, so that its first epoch need not decode them
/// again. Any thread may offer parts.
class EarlyBlocks {
 public:
  using PartId = std::pair<const TableFile*, std::size_t>;

  /// It holds at most that many bytes.
  explicit EarlyBlocks(std::int64_t space) : space_(space), left_(space) {}

  /// Keeps the part's block if that fits. In any case, classes that are being found are found in
  /// it.
  void offer(const PartId& part_id, PartReader& part, const BlockRequest& request,
             std::int64_t varying_bytes);
  [[nodiscard]] bool was_offered(const PartId& part_id) const { return blocks_.contains(part_id); }
  void clear();

  /// Replaces provisional labels. `final_labels` has an entry for each of `sources`.
  void renumber(const TableLayout& layout, std::span<const FieldPlan::Source* const> sources,
                std::span<const std::vector<std::int64_t>> final_labels);
  /// Null if it was not kept. It gets that schema.
  std::shared_ptr<ExampleBlock> take(const PartId& part_id,
                                     const std::shared_ptr<const Schema>& schema);

 private:
  const std::int64_t space_;
  std::atomic<std::int64_t> left_;
  std::mutex mutex_;
  std::map<PartId, std::shared_ptr<ExampleBlock>> blocks_;
};

/// An estimate for a decoded part. Throws Error for one that is too large.
std::int64_t estimated_bytes(const TableFile::Part& part, const Schema& schema);

}  // namespace hodcart::detail
