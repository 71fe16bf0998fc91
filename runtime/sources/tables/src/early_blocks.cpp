#include "early_blocks.hpp"

#include <hodcart/detail/each_file.hpp>

namespace hodcart::detail {
namespace {

bool can_be_renumbered(const TableLayout& layout) {
  const auto is_finding = [](const FieldPlan::Source& source) {
    return source.labeller && source.labeller->is_finding();
  };
  return std::ranges::all_of(layout.plans, [&](const FieldPlan& plan) {
    return plan.field.dtype == at::kLong || std::ranges::none_of(plan.sources, is_finding);
  });
}

/// `tables` has an entry for each label of a row, which is empty for one that stays.
void renumber_labels(const ExampleBlock::Column& column,
                     std::span<const std::span<const std::int64_t>> tables) {
  const auto bytes = static_cast<std::int64_t>(tables.size() * sizeof(std::int64_t));
  const std::int64_t stride = column.stride != 0 ? column.stride : bytes;
  for (std::int64_t start = 0; start < column.values.size(); start += stride) {
    auto* labels = reinterpret_cast<std::int64_t*>(column.values.data() + start);
    for (std::size_t i = 0; i < tables.size(); ++i) {
      if (!tables[i].empty()) labels[i] = tables[i][labels[i]];
    }
  }
}

}  // namespace

std::int64_t estimated_bytes(const TableFile::Part& part, const Schema& schema) {
  constexpr std::int64_t largest_block = std::int64_t{1} << 40;
  std::int64_t row_bytes = 0;
  for (const Field& field : schema.fields()) row_bytes += fixed_bytes_of(field);
  if (part.rows < 0 || part.rows > largest_block / (row_bytes + 1) ||
      part.varying_bytes > largest_block) {
    fail_unsupported("it has a block of ", part.rows, " rows, but one may take at most 1 TiB");
  }
  return part.rows * row_bytes + part.varying_bytes;
}

void EarlyBlocks::offer(const PartId& part_id, PartReader& part, const BlockRequest& request,
                        std::int64_t varying_bytes) {
  const std::int64_t expected = estimated_bytes({part.rows, varying_bytes}, *request.layout.schema);
  std::shared_ptr<ExampleBlock> block;
  if (left_.fetch_sub(expected) >= expected && can_be_renumbered(request.layout)) {
    block = table_block(part, request);
    left_ += expected - block->bytes();
  } else {
    left_ += expected;
    find_classes_in(part, request);
  }
  const std::lock_guard lock(mutex_);
  blocks_[part_id] = std::move(block);
}

void EarlyBlocks::clear() {
  blocks_.clear();
  left_ = space_;
}

void EarlyBlocks::renumber(const TableLayout& layout,
                           std::span<const FieldPlan::Source* const> sources,
                           std::span<const std::vector<std::int64_t>> final_labels) {
  std::map<std::size_t, std::vector<std::span<const std::int64_t>>> tables_of_fields;
  std::size_t next = 0;
  for (std::size_t field = 0; field < layout.plans.size(); ++field) {
    const std::vector<FieldPlan::Source>& own = layout.plans[field].sources;
    for (std::size_t i = 0; i < own.size() && next < sources.size(); ++i) {
      if (&own[i] != sources[next]) continue;
      tables_of_fields[field].resize(own.size());
      tables_of_fields[field][i] = final_labels[next++];
    }
  }
  std::vector<ExampleBlock*> kept;
  for (const auto& [part_id, block] : blocks_) {
    if (block) kept.push_back(block.get());
  }
  for_each_file(kept.size(), [&](std::size_t i) {
    for (const auto& [field, tables] : tables_of_fields)
      renumber_labels(kept[i]->columns[field], tables);
  });
}

std::shared_ptr<ExampleBlock> EarlyBlocks::take(const PartId& part_id,
                                                const std::shared_ptr<const Schema>& schema) {
  const auto found = blocks_.find(part_id);
  if (found == blocks_.end() || !found->second) return nullptr;
  const std::shared_ptr<ExampleBlock> early = std::move(found->second);
  auto block = std::make_shared<ExampleBlock>(schema);
  block->rows = early->rows;
  block->faults = std::move(early->faults);
  block->columns = std::move(early->columns);
  block->records = std::move(early->records);
  block->mapped = std::move(early->mapped);
  return block;
}

}  // namespace hodcart::detail
