#include "batch_memory.hpp"

#include <c10/util/safe_numerics.h>

#include <bit>
#include <cstring>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/tensor_parts.hpp>

namespace hodcart::detail {
namespace {

void close_gaps(const Schema& schema, std::span<FieldMemory> memory,
                std::span<const std::int64_t> skipped, std::vector<std::int64_t>& indices) {
  std::int64_t kept = skipped.front();
  for (std::int64_t row = kept; row < std::ssize(indices); ++row) {
    if (std::ranges::binary_search(skipped, row)) continue;
    indices[kept] = indices[row];
    for (std::size_t i = 0; i < memory.size(); ++i) {
      if (!memory[i].buffer) {
        const std::size_t dims = schema[i].shape.size();
        memory[i].starts[kept] = memory[i].starts[row];
        std::copy_n(&memory[i].sizes[row * dims], dims, &memory[i].sizes[kept * dims]);
      } else if (const std::size_t bytes = schema[i].unit_bytes; bytes > 0) {
        auto* first = static_cast<std::byte*>(memory[i].buffer.mutable_data());
        std::memcpy(first + kept * bytes, first + row * bytes, bytes);
      }
    }
    ++kept;
  }
  indices.resize(kept);
  for (std::size_t i = 0; i < memory.size(); ++i) {
    if (memory[i].buffer) {
      memory[i].buffer.set_nbytes(kept * schema[i].unit_bytes);
    } else {
      memory[i].starts.resize(kept);
    }
  }
}

/// Copies a dense block into the corner of a larger one, and returns the end of what it has read.
const std::byte* copy_corner(const std::byte* from, at::IntArrayRef sizes, std::byte* to,
                             at::IntArrayRef outer, std::size_t width) {
  const std::size_t slice = c10::multiply_integers(outer.slice(1)) * width;
  if (sizes.slice(1) == outer.slice(1)) {
    std::memcpy(to, from, sizes[0] * slice);
    return from + sizes[0] * slice;
  }
  for (std::int64_t i = 0; i < sizes[0]; ++i) {
    from = copy_corner(from, sizes.slice(1), to + i * slice, outer.slice(1), width);
  }
  return from;
}

at::IntArrayRef sizes_of_row(const CheckedField& spec, const FieldMemory& rows, std::int64_t row) {
  return {rows.sizes.data() + row * spec.shape.size(), spec.shape.size()};
}

at::Tensor new_numbers(std::int64_t count) {
  return contiguous_view_of(allocate_storage(count * sizeof(std::int64_t)), at::kLong, {count});
}

// Rounding up lets one buffer serve batches of many sizes, and wastes less than half of it.
at::Tensor new_values(const CheckedField& spec, at::IntArrayRef sizes, const BufferPool& pool,
                      PinnedArena* arena) {
  std::size_t bytes = 0;
  if (c10::safe_multiplies_u64(sizes, &bytes) ||
      __builtin_mul_overflow(bytes, spec.width, &bytes) || !std::in_range<std::int64_t>(bytes)) {
    fail("a batch of field ", quote(spec.name), " would pass 2^63 bytes");
  }
  at::Tensor values = arena != nullptr ? arena->take(spec.dtype, sizes) : at::Tensor();
  if (values.defined()) return values;
  return contiguous_view_of(pool.take(bytes, std::bit_ceil(bytes)), spec.dtype, sizes);
}

BatchField padded(const CheckedField& spec, const FieldMemory& rows, const BufferPool& pool,
                  PinnedArena* arena) {
  const std::int64_t count = std::ssize(rows.starts);
  BatchField field{.lengths = new_numbers(count)};
  auto* lengths = field.lengths.mutable_data_ptr<std::int64_t>();
  c10::SmallVector<std::int64_t, 5> sizes{count};
  for (std::size_t dim = 0; dim < spec.shape.size(); ++dim) {
    sizes.push_back(spec.varies(dim) ? 0 : spec.shape[dim]);
  }
  for (std::int64_t row = 0; row < count; ++row) {
    const at::IntArrayRef own = sizes_of_row(spec, rows, row);
    lengths[row] = own[spec.length_dim];
    for (std::size_t dim = 0; dim < own.size(); ++dim)
      sizes[dim + 1] = std::max(sizes[dim + 1], own[dim]);
  }

  field.stacked = new_values(spec, sizes, pool, arena);
  const std::size_t bytes = field.stacked.nbytes();
  if (bytes == 0) return field;
  auto* first = static_cast<std::byte*>(field.stacked.mutable_data_ptr());
  if (spec.padding == 0) {
    std::memset(first, 0, bytes);
  } else {
    field.stacked.fill_(spec.padding);
  }
  for (std::int64_t row = 0; row < count; ++row) {
    const at::IntArrayRef own = sizes_of_row(spec, rows, row);
    const std::int64_t elements = c10::multiply_integers(own);
    if (elements == 0) continue;
    if (spec.padding_range && elements * sizeof(float) < bytes / count) {
      const auto* values = static_cast<const float*>(static_cast<const void*>(rows.starts[row]));
      const double raised = *std::max_element(values, values + elements) - *spec.padding_range;
      if (raised > spec.padding) field.stacked[row].fill_(raised);
    }
    copy_corner(static_cast<const std::byte*>(rows.starts[row]), own, first + row * (bytes / count),
                at::IntArrayRef(sizes).slice(1), spec.width);
  }
  return field;
}

BatchField ragged(const CheckedField& spec, FieldMemory& rows, const BufferPool& pool,
                  PinnedArena* arena) {
  const std::int64_t count = std::ssize(rows.starts);
  const bool is_flat = spec.longest < 0;
  BatchField field{.lengths = new_numbers(count + 1)};
  auto* offsets = field.lengths.mutable_data_ptr<std::int64_t>();
  offsets[0] = 0;
  for (std::int64_t row = 0; row < count; ++row) {
    const at::IntArrayRef own = sizes_of_row(spec, rows, row);
    offsets[row + 1] = offsets[row] + (is_flat ? c10::multiply_integers(own) : own[0]);
  }
  at::DimVector sizes(at::IntArrayRef(spec.shape).slice(0, is_flat ? 1 : spec.shape.size()));
  sizes[0] = offsets[count];
  field.stacked = new_values(spec, sizes, pool, arena);

  // The rows that one worker wrote in turn follow each other already, and are copied at once.
  const std::size_t step = is_flat ? spec.width : spec.unit_bytes;
  auto* out = static_cast<std::byte*>(field.stacked.mutable_data_ptr());
  for (std::int64_t first = 0, end = 0; first < count && out != nullptr; first = end) {
    const auto* from = static_cast<const std::byte*>(rows.starts[first]);
    end = first + 1;
    while (end < count && rows.starts[end] == from + (offsets[end] - offsets[first]) * step) ++end;
    std::memcpy(out + offsets[first] * step, from, (offsets[end] - offsets[first]) * step);
  }
  if (is_flat) {
    rows.sizes.resize(count * spec.shape.size());
    field.row_sizes = std::move(rows.sizes);
  }
  return field;
}

}  // namespace

BatchMemory::BatchMemory(std::vector<Field> fields, std::int64_t usual_rows, std::size_t most_kept,
                         int workers, c10::Allocator* allocator)
    : schema_(std::make_shared<const Schema>(std::move(fields))),
      usual_rows_(usual_rows),
      chunks_(schema_->is_all_fixed() ? 1 : 16 + 2 * workers) {
  for (std::size_t i = 0; i < schema_->size(); ++i) {
    static_cast<void>(schema_->bytes_of(i, usual_rows));
    pools_.emplace_back(most_kept, allocator);
  }
}

std::vector<FieldMemory> BatchMemory::take(std::int64_t rows, c10::Allocator* pinned) const {
  const bool is_usual = rows <= usual_rows_ && 2 * rows >= usual_rows_;
  std::vector<FieldMemory> memory(schema_->size());
  for (std::size_t i = 0; i < memory.size(); ++i) {
    if (schema()[i].extent != Extent::fixed) {
      memory[i] = varying_memory(schema()[i], rows);
    } else if (const std::size_t bytes = schema_->bytes_of(i, rows);
               pinned != nullptr && bytes > 0) {
      memory[i].buffer = c10::Storage(c10::Storage::use_byte_size_t(), bytes, pinned);
    } else {
      memory[i].buffer = pools_[i].take(
          bytes, is_usual ? schema_->bytes_of(i, usual_rows_) : std::bit_ceil(bytes));
    }
  }
  return memory;
}

void BatchMemory::stack(std::span<FieldMemory> memory, std::span<const std::int64_t> skipped,
                        BatchData& batch, PinnedArena* arena) const {
  if (!skipped.empty()) close_gaps(*schema_, memory, skipped, batch.indices);
  batch.schema = schema_;
  batch.fields.resize(memory.size());
  for (std::size_t i = 0; i < memory.size(); ++i) {
    const CheckedField& spec = schema()[i];
    if (spec.extent == Extent::fixed) {
      batch.fields[i].stacked =
          field_view(std::move(memory[i].buffer), spec, std::ssize(batch.indices));
    } else if (spec.extent == Extent::padded) {
      batch.fields[i] = padded(spec, memory[i], pools_[i], arena);
    } else {
      batch.fields[i] = ragged(spec, memory[i], pools_[i], arena);
    }
  }
}

void move_to(c10::Allocator* allocator, BatchData& batch) {
  const auto move = [&](at::Tensor& tensor) {
    if (!tensor.defined() || !tensor.is_cpu() || tensor.layout() != at::kStrided ||
        tensor.is_nested() || tensor.is_quantized() || tensor.storage().allocator() == allocator) {
      return;
    }
    const at::Tensor moved = contiguous_view_of(
        c10::Storage(c10::Storage::use_byte_size_t(), tensor.nbytes(), allocator),
        tensor.scalar_type(), tensor.sizes());
    if (tensor.is_non_overlapping_and_dense()) {
      moved.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides());
    }
    tensor = moved.copy_(tensor).set_requires_grad(tensor.requires_grad());
  };
  batch.for_each_payload(move);
  for (BatchField& field : batch.fields) move(field.lengths);
}

}  // namespace hodcart::detail
