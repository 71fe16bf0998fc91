#pragma once

#include <hodcart/detail/row_access.hpp>

#include "schema.hpp"

namespace hodcart::detail {

/// The memory of one field, for some rows.
struct FieldMemory {
  c10::Storage buffer;           // If it is fixed.
  std::vector<VaryingRow> rows;  // If not.
};

/// Points a Row at one row of some memory after another. Each worker has its own.
class RowCursor {
 public:
  RowCursor(const Schema& schema, std::span<FieldMemory> memory, std::uint64_t seed);
  RowCursor(const RowCursor&) = delete;
  RowCursor& operator=(const RowCursor&) = delete;
  ~RowCursor();

  Row& point_at(std::int64_t row, const Dataset* dataset, std::int64_t index, std::int64_t epoch,
                const Random& random) {
    row_.dataset_ = dataset;
    row_.index_ = index;
    row_.epoch_ = epoch;
    row_.random_ = random;
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      RowField& field = fields_[i];
      field.is_taken = false;
      if (field.varying == nullptr) {
        field.data = static_cast<std::byte*>(first_row_[i].data) + row * schema_[i].unit_bytes;
      } else {
        field.data = nullptr;
        field.varying = &memory_[i].rows[row];
        field.varying->sizes.clear();
      }
    }
    return row_;
  }
  /// Throws Error if `fill` has left out a field, of the first `count`.
  void check_written(std::size_t count) const {
    for (std::size_t i = 0; i < count; ++i) {
      if (!fields_[i].is_taken) check_untaken(i);
    }
  }

  [[nodiscard]] std::span<const RowField> first_row() const { return first_row_; }
  /// The innermost example that `cause` came through, as its source knows it; or nothing.
  [[nodiscard]] std::string name_behind(const std::exception_ptr& cause) const {
    return cause == failure_ ? failed_example_ : std::string();
  }

 private:
  friend class hodcart::Row;
  friend struct RowAccess;
  struct Inner;

  void check_untaken(std::size_t field) const;
  Inner& inner_for(const Dataset& dataset);
  /// In a handler. `inner` filled the example.
  void note_failure(const InnerExample& example, const RowCursor& inner);

  const Schema& schema_;
  std::span<FieldMemory> memory_;
  std::uint64_t seed_;
  c10::SmallVector<RowField, 6> first_row_;
  c10::SmallVector<RowField, 6> fields_;
  Row row_;
  boost::unordered_flat_map<std::uint64_t, std::unique_ptr<Inner>> inners_;  // By dataset.
  std::exception_ptr failure_;
  std::string failed_example_;
};

/// Another dataset's row, for `fill_from` and the like.
struct RowCursor::Inner {
  Inner(const Dataset& dataset, std::uint64_t seed);

  /// Gives it memory that no tensor from an earlier example holds.
  Row& start(const InnerExample& example, const Random& random);

  const Schema schema;
  const std::int64_t size;
  std::vector<FieldMemory> memory;
  RowCursor cursor;
  /// Once `fill_from` has matched them: each field that the outer row has too, and its place there.
  std::optional<std::vector<std::pair<std::size_t, std::size_t>>> shared;
};

/// A tensor of a fixed field's shape and memory format, after `leading` sizes.
at::Tensor field_view(c10::Storage storage, const Field& field, at::IntArrayRef leading);

}  // namespace hodcart::detail
