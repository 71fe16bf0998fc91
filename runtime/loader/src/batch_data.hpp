#pragma once

#include <hodcart/batch.hpp>
#include <hodcart/detail/tensor_parts.hpp>

#include <hodcart/detail/schema.hpp>
#include "position.hpp"

namespace hodcart::detail {

struct BatchField {
  at::Tensor stacked{};  // Of a ragged field, its values.
  at::Tensor lengths{};  // Of a padded field; of a ragged one, its offsets.
  /// If a ragged field's values are flattened: the sizes of one row after another.
  std::vector<std::int64_t> row_sizes{};
  /// In place of all those, for rows from a batch transform that no one tensor can hold.
  std::vector<at::Tensor> rows{};
  /// The values of a field of text, once `stacked` is on a device.
  at::Tensor on_cpu{};
};

/// The rows of a ragged field, as views of its values.
std::vector<at::Tensor> ragged_rows(const BatchField& field);
/// The reverse, by a copy. Rows of unlike types stay as they are.
BatchField ragged_field(std::vector<at::Tensor> rows);

struct BatchData {
  /// Each tensor that a device would get. A sparse one counts as the dense ones inside it.
  template <class Visit>
  void for_each_payload(Visit visit) {
    for (BatchField& field : fields) {
      if (field.stacked.defined()) visit_dense(field.stacked, visit);
      for (at::Tensor& row : field.rows) visit_dense(row, visit);
    }
  }
  template <class Visit>
  static void visit_dense(at::Tensor& tensor, Visit& visit) {
    if (!is_sparse_layout(tensor.layout())) return visit(tensor);
    std::vector<at::Tensor> parts = sparse_parts(tensor.detach());
    for (at::Tensor& part : parts) visit(part);
    tensor = sparse_from_parts(tensor.layout(), parts, tensor.sizes(),
                               tensor.is_sparse() && tensor.is_coalesced())
                 .set_requires_grad(tensor.requires_grad());
  }

  /// As a batch transform sees the fields, and back. The second throws Error for what is no tensor.
  [[nodiscard]] Dict tensors() const;
  void set_tensors(const Dict& tensors);

  std::shared_ptr<const Schema> schema;  // It needs only the names and the extents.
  std::vector<BatchField> fields;
  std::vector<std::int64_t> indices;
  std::shared_ptr<const PositionHeading> heading;  // Null if it has no position.
  Cursor end;
};

}  // namespace hodcart::detail
