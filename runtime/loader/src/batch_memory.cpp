#include "batch_memory.hpp"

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
        memory[i].rows[kept] = std::move(memory[i].rows[row]);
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
      memory[i].rows.resize(kept);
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

BatchField padded(const CheckedField& spec, const std::vector<VaryingRow>& rows,
                  const BufferPool& pool, PinnedArena* arena) {
  const std::int64_t count = std::ssize(rows);
  BatchField field{.lengths = contiguous_view_of(allocate_storage(count * sizeof(std::int64_t)),
                                                 at::kLong, {count})};
  auto* lengths = field.lengths.mutable_data_ptr<std::int64_t>();
  for (const VaryingRow& row : rows) *lengths++ = row.sizes[spec.length_dim];

  const std::size_t width = c10::elementSize(spec.dtype);
  c10::SmallVector<std::int64_t, 5> sizes{count};
  auto bytes = static_cast<std::int64_t>(count * width);
  for (std::size_t dim = 0; dim < spec.shape.size(); ++dim) {
    sizes.push_back(spec.varies(dim) ? 0 : spec.shape[dim]);
    for (const VaryingRow& row : rows) sizes.back() = std::max(sizes.back(), row.sizes[dim]);
    if (__builtin_mul_overflow(bytes, sizes.back(), &bytes)) {
      fail("a padded batch of field ", quote(spec.name), " would pass 2^63 bytes");
    }
  }
  if (arena != nullptr) field.stacked = arena->take(spec.dtype, sizes);
  // Rounding up lets one buffer serve batches of many lengths, and wastes less than half of it.
  if (!field.stacked.defined()) {
    field.stacked =
        contiguous_view_of(pool.take(bytes, std::bit_ceil<std::size_t>(bytes)), spec.dtype, sizes);
  }
  if (bytes == 0) return field;
  auto* first = static_cast<std::byte*>(field.stacked.mutable_data_ptr());
  spec.padding == 0 ? void(std::memset(first, 0, bytes)) : void(field.stacked.fill_(spec.padding));
  for (std::int64_t row = 0; row < count; ++row) {
    if (c10::multiply_integers(rows[row].sizes) == 0) continue;
    copy_corner(static_cast<const std::byte*>(rows[row].storage.data()), rows[row].sizes,
                first + row * (bytes / count), at::IntArrayRef(sizes).slice(1), width);
  }
  return field;
}

}  // namespace

BatchMemory::BatchMemory(std::vector<Field> fields, std::int64_t usual_rows, std::size_t most_kept,
                         c10::Allocator* allocator)
    : schema_(std::make_shared<const Schema>(std::move(fields))), usual_rows_(usual_rows) {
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
      memory[i].rows.resize(rows);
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
      batch.fields[i] = padded(spec, memory[i].rows, pools_[i], arena);
    } else {
      for (VaryingRow& row : memory[i].rows) {
        row.storage.set_nbytes(c10::multiply_integers(row.sizes) * c10::elementSize(spec.dtype));
        batch.fields[i].rows.push_back(
            contiguous_view_of(std::move(row.storage), spec.dtype, row.sizes));
      }
    }
    memory[i].rows.clear();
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
