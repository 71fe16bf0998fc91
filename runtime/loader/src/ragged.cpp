// Between a ragged field's one buffer and a tensor for each row.

#include <c10/core/InferenceMode.h>

#include "batch_data.hpp"

namespace hodcart::detail {
namespace {

bool can_join(const at::Tensor& first, const at::Tensor& row) {
  return row.is_cpu() && row.layout() == at::kStrided && !row.is_nested() && !row.is_quantized() &&
         !row.requires_grad() && row.dim() > 0 && row.dim() == first.dim() &&
         row.scalar_type() == first.scalar_type();
}

}  // namespace

std::vector<at::Tensor> ragged_rows(const BatchField& field) {
  if (!field.stacked.defined()) return field.rows;
  const c10::InferenceMode ordinary_tensors(false);
  const at::Tensor& values = field.stacked;
  const auto* offsets = field.lengths.const_data_ptr<std::int64_t>();
  const std::size_t count = field.lengths.numel() - 1;
  const std::int64_t step = c10::multiply_integers(values.sizes().slice(1));
  at::DimVector sizes(values.sizes());
  std::vector<at::Tensor> rows;
  rows.reserve(count);
  for (std::size_t row = 0; row < count; ++row) {
    sizes[0] = offsets[row + 1] - offsets[row];
    const std::size_t dims = field.row_sizes.size() / count;
    const at::IntArrayRef own = dims == 0
                                    ? at::IntArrayRef(sizes)
                                    : at::IntArrayRef(field.row_sizes).slice(row * dims, dims);
    rows.push_back(contiguous_view_of(values.storage(), values.scalar_type(), own));
    rows.back().unsafeGetTensorImpl()->set_storage_offset(values.storage_offset() +
                                                          offsets[row] * step);
  }
  return rows;
}

BatchField ragged_field(std::vector<at::Tensor> rows) {
  const auto joins = [&](const at::Tensor& row) { return can_join(rows.front(), row); };
  if (rows.empty() || !std::ranges::all_of(rows, joins)) return {.rows = std::move(rows)};
  const at::Tensor& first = rows.front();
  const bool is_flat = std::ranges::any_of(
      rows, [&](const at::Tensor& row) { return row.sizes().slice(1) != first.sizes().slice(1); });

  BatchField field;
  const std::int64_t count = std::ssize(rows);
  field.lengths = contiguous_view_of(allocate_storage((count + 1) * sizeof(std::int64_t)),
                                     at::kLong, {count + 1});
  auto* offsets = field.lengths.mutable_data_ptr<std::int64_t>();
  offsets[0] = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    offsets[i + 1] = offsets[i] + (is_flat ? rows[i].numel() : rows[i].size(0));
    if (is_flat) std::ranges::copy(rows[i].sizes(), std::back_inserter(field.row_sizes));
  }
  at::DimVector sizes(first.sizes().slice(0, is_flat ? 1 : first.dim()));
  sizes[0] = offsets[count];
  field.stacked =
      contiguous_view_of(allocate_storage(c10::multiply_integers(sizes) * first.element_size()),
                         first.scalar_type(), sizes);
  const std::vector<at::Tensor> views = ragged_rows(field);
  for (std::int64_t i = 0; i < count; ++i) views[i].copy_(rows[i]);
  return field;
}

}  // namespace hodcart::detail
