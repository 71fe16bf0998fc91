#pragma once

#include <hodcart/batch.hpp>

#include "position.hpp"
#include "schema.hpp"

namespace hodcart::detail {

struct BatchField {
  at::Tensor stacked{};            // Fixed and padded fields.
  at::Tensor lengths{};            // Padded fields.
  std::vector<at::Tensor> rows{};  // Ragged fields.
};

struct BatchData {
  /// Each tensor that a device would get.
  template <class Visit>
  void for_each_payload(Visit visit) {
    for (BatchField& field : fields) {
      if (field.stacked.defined()) visit(field.stacked);
      for (at::Tensor& row : field.rows) visit(row);
    }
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
