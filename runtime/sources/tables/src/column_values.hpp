#pragma once

// One column of one of Arrow's batches, as plain values.

#include <arrow/array.h>
#include <arrow/record_batch.h>

#include "column.hpp"

namespace hodcart::detail {

/// The numbers in another dtype. `misfits` gets the places of those that it cannot hold. Unless
/// it `may_round`, those include the whole numbers that are too long for float64.
at::Tensor converted(const at::Tensor& numbers, at::ScalarType dtype, bool may_round,
                     std::vector<std::int64_t>& misfits);

class ColumnValues {
 public:
  /// One row's part of the leaf.
  struct Cell {
    std::int64_t begin = 0;
    std::int64_t end = 0;
    at::DimVector sizes{};
    bool is_null = false;    // A struct or a list on the way is.
    bool is_uneven = false;  // Its inner lists differ in length.
  };

  ColumnValues(const arrow::RecordBatch& batch, const Column& column);

  /// Whether each row simply has the next so many elements.
  [[nodiscard]] bool is_dense() const;
  [[nodiscard]] Cell cell(std::int64_t row) const;

  [[nodiscard]] bool has_nulls() const { return has_nulls_; }
  [[nodiscard]] bool is_null(std::int64_t element) const;
  [[nodiscard]] std::string_view text(std::int64_t element) const;
  /// Every element, in the column's own dtype. It may borrow from the batch.
  [[nodiscard]] at::Tensor numbers() const;

 private:
  [[nodiscard]] std::int64_t stored_place(std::int64_t element) const;

  const Column& column_;
  std::vector<std::shared_ptr<arrow::Array>> levels_;  // The structs and lists above the leaf.
  std::shared_ptr<arrow::Array> leaf_;
  std::shared_ptr<arrow::Array> values_;  // The leaf, or its dictionary.
  at::Tensor stored_places_;              // Of the elements of one tensor, if it is permuted.
  bool has_nulls_ = false;
};

}  // namespace hodcart::detail
