#pragma once

#include <hodcart/detail/block_cache.hpp>
#include <hodcart/detail/block_memory.hpp>

#include "field_plan.hpp"

namespace hodcart::detail {

/// A part of a file, with each field laid out as its rows are in a batch.
struct TableBlock final : DecodedBlock {
  struct FieldData {
    BlockMemory memory;
    /// For a field that varies: where each row ends, in bytes, and then its sizes.
    BlockMemory extents;
  };

  /// Throws Error if the file is damaged.
  TableBlock(const TableFile& file, std::size_t part, std::span<const FieldPlan> plans);

  [[nodiscard]] std::int64_t bytes() const override;
  /// What is wrong with the row, or null.
  [[nodiscard]] const std::string* fault_of(std::int64_t row) const {
    return fault_numbers.empty() || fault_numbers[row] < 0 ? nullptr : &faults[fault_numbers[row]];
  }
  /// For a field that varies in `dims` sizes.
  [[nodiscard]] std::pair<std::string_view, at::IntArrayRef> varying(std::size_t field,
                                                                     std::size_t dims,
                                                                     std::int64_t row) const {
    const auto* extent =
        reinterpret_cast<const std::int64_t*>(fields[field].extents.data()) + row * (dims + 1);
    const std::int64_t begin = row == 0 ? 0 : *(extent - (dims + 1));
    return {{fields[field].memory.data() + begin, static_cast<std::size_t>(extent[0] - begin)},
            {extent + 1, dims}};
  }

  std::int64_t rows = 0;
  std::vector<FieldData> fields;
  std::vector<std::string> faults;
  std::vector<std::int32_t> fault_numbers;  // By row, once there is any.
};

/// The bytes of a row of a fixed field, or of the extents of one that varies.
std::int64_t fixed_bytes_of(const Field& field);

}  // namespace hodcart::detail
