// A Row's own fields.

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/tensor_parts.hpp>

#include <hodcart/detail/row_cursor.hpp>

namespace hodcart {
namespace detail {
namespace {

[[noreturn]] void refuse_dtype(const Field& field, at::ScalarType asked) {
  fail("field ", quote(field.name), " holds ", dtype_name(field.dtype), ", but the span asks for ",
       dtype_name(asked));
}

/// `sizes` is a whole shape, or only a length.
void check_sizes(const CheckedField& spec, at::IntArrayRef sizes) {
  if (spec.extent == Extent::fixed) {
    fail("field ", quote(spec.name),
         " has a fixed shape; give it Extent::padded or Extent::ragged");
  }
  std::vector<std::int64_t> with_length;
  if (sizes.size() == 1) {
    with_length = spec.shape;
    with_length[spec.length_dim] = sizes[0];
    sizes = with_length;
  }
  if (std::string why; !spec.allows(sizes, &why)) fail(why);
}

}  // namespace

const Field& RowAccess::field(const Row& row, std::size_t field) {
  return row.cursor_.schema_.at(field);
}

at::IntArrayRef RowAccess::sizes(const Row& row, std::size_t field) {
  const std::vector<std::int64_t>& shape = row.cursor_.schema_[field].shape;
  const RowField& slot = row.fields_[field];
  return {slot.arena == nullptr ? shape.data() : slot.sizes, shape.size()};
}

// `copy_` alone would broadcast and convert without a word.
void RowAccess::write(Row& row, std::size_t field, const at::Tensor& tensor) {
  const CheckedField& spec = row.cursor_.schema_.at(field);
  if (tensor.scalar_type() != spec.dtype || !spec.allows(tensor.sizes())) {
    fail("field ", describe(spec), " cannot take a tensor that is ",
         dtype_name(tensor.scalar_type()), ' ', tensor.sizes());
  }
  if (spec.extent != Extent::fixed) row.resize(field, tensor.sizes());
  const RowField& slot = take(row, field);
  if (tensor.is_cpu() && tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg() &&
      !spec.channels_last && slot.count > 0) {
    std::memcpy(slot.data, tensor.const_data_ptr(), tensor.nbytes());
  } else {
    row.tensor(field).copy_(tensor);
  }
}

FillContext& RowAccess::context(const Row& row) { return row.cursor_.context_; }

Rows RowAccess::rows(const Schema& schema, const Dataset& dataset,
                     std::span<const RowField> first_row, std::span<const std::int64_t> rows,
                     std::span<const std::int64_t> indices, std::int64_t epoch) {
  Rows run;
  run.schema_ = &schema;
  run.dataset_ = &dataset;
  run.first_row_ = first_row;
  run.rows_ = rows;
  run.indices_ = indices;
  run.epoch_ = epoch;
  return run;
}

}  // namespace detail

std::size_t Row::look_up(std::string_view name) const { return cursor_.schema().index_of(name); }

void Row::check(std::size_t field, std::optional<at::ScalarType> dtype) const {
  const Field& spec = cursor_.schema().at(field);
  if (dtype && *dtype != spec.dtype) detail::refuse_dtype(spec, *dtype);
  if (fields_[field].arena != nullptr && fields_[field].data == nullptr) {
    detail::fail("field ", detail::quote(spec.name),
                 " varies in length: fill must call row.resize for it first");
  }
}

// The tensor has a storage of its own, so that resizing it fails instead of reaching the next row.
at::Tensor Row::tensor(std::size_t field) {
  check(field, std::nullopt);
  detail::RowField& slot = fields_[field];
  const std::size_t bytes = slot.count * c10::elementSize(slot.dtype);
  if (!std::exchange(slot.is_taken, true) && bytes > 0) std::memset(slot.data, 0, bytes);
  const bool varies = slot.arena != nullptr;
  c10::Storage storage = detail::borrowed_storage(
      slot.data, bytes,
      std::make_shared<c10::Storage>(varies ? slot.arena->chunk() : *slot.buffer));
  if (!varies) return detail::field_view(std::move(storage), cursor_.schema()[field], {});
  return detail::contiguous_view_of(std::move(storage), slot.dtype,
                                    detail::RowAccess::sizes(*this, field));
}

void Row::resize(std::size_t field, at::IntArrayRef sizes) {
  const detail::CheckedField& spec = cursor_.schema().at(field);
  const bool is_length = sizes.size() == 1;
  const bool is_plain_length = is_length && sizes[0] >= 0 && sizes[0] <= spec.longest;
  if (!is_plain_length) detail::check_sizes(spec, sizes);

  detail::RowField& slot = fields_[field];
  std::size_t count = 1;
  for (std::size_t dim = 0; dim < spec.shape.size(); ++dim) {
    const std::int64_t by_length = dim == spec.length_dim ? sizes[0] : spec.shape[dim];
    slot.sizes[dim] = is_length ? by_length : sizes[dim];
    count *= slot.sizes[dim];
  }
  const void* replaced = std::exchange(slot.data, nullptr);
  slot.is_taken = false;
  slot.data = slot.arena->allocate(count * spec.width, replaced);
  slot.count = count;
}

void Rows::refuse(std::size_t i, std::size_t field, at::ScalarType dtype) const {
  if (i >= size()) detail::fail("there is no row ", i, " among these ", size());
  detail::refuse_dtype(schema_->at(field), dtype);
}

}  // namespace hodcart
