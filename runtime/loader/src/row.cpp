// A Row's own fields.

#include <boost/container/small_vector.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/tensor_parts.hpp>

#include "row_cursor.hpp"

namespace hodcart {
namespace detail {
namespace {

[[noreturn]] void refuse_dtype(const Field& field, at::ScalarType asked) {
  fail("field ", quote(field.name), " holds ", dtype_name(field.dtype), ", but the span asks for ",
       dtype_name(asked));
}

c10::SmallVector<RowField, 6> first_row_of(const Schema& schema, std::span<FieldMemory> memory) {
  c10::SmallVector<RowField, 6> fields(schema.size());
  for (std::size_t i = 0; i < schema.size(); ++i) {
    fields[i].dtype = schema[i].dtype;
    if (schema[i].extent == Extent::fixed) {
      fields[i].data = memory[i].buffer.mutable_data();
      fields[i].count = schema[i].unit_bytes / c10::elementSize(schema[i].dtype);
      fields[i].buffer = &memory[i].buffer;
    } else {
      fields[i].varying = memory[i].rows.data();
    }
  }
  return fields;
}

}  // namespace

RowCursor::RowCursor(const Schema& schema, std::span<FieldMemory> memory, std::uint64_t seed)
    : schema_(schema),
      memory_(memory),
      seed_(seed),
      first_row_(first_row_of(schema, memory)),
      fields_(first_row_),
      row_(*this, {fields_.data(), fields_.size()}) {}

RowCursor::~RowCursor() = default;

void RowCursor::check_untaken(std::size_t field) const {
  row_.check(field, std::nullopt);
  if (fields_[field].count > 0) fail("fill did not write field ", quote(schema_[field].name));
}

at::Tensor field_view(c10::Storage storage, const Field& field, at::IntArrayRef leading) {
  boost::container::small_vector<std::int64_t, 5> all(leading.begin(), leading.end());
  for (const std::int64_t size : field.shape) all.push_back(size);
  const at::IntArrayRef sizes(all.data(), all.size());
  if (!field.channels_last) return contiguous_view_of(std::move(storage), field.dtype, sizes);
  const std::int64_t channels = field.shape[0];
  const std::int64_t line = field.shape[2] * channels;
  const std::array<std::int64_t, 4> strides{field.shape[1] * line, 1, line, channels};
  return view_of(std::move(storage), field.dtype, sizes,
                 at::IntArrayRef(strides).slice(strides.size() - sizes.size()), 0);
}

const Field& RowAccess::field(const Row& row, std::size_t field) {
  return row.cursor_.schema_.at(field);
}

RowField& RowAccess::take(Row& row, std::size_t field) {
  row.check(field, std::nullopt);
  row.fields_[field].is_taken = true;
  return row.fields_[field];
}

// `copy_` alone would broadcast and convert without a word.
void RowAccess::write(Row& row, std::size_t field, const at::Tensor& tensor) {
  const CheckedField& spec = row.cursor_.schema_.at(field);
  if (tensor.scalar_type() != spec.dtype || !spec.allows(tensor.sizes())) {
    fail("field ", describe(spec), " cannot take a tensor that is ",
         dtype_name(tensor.scalar_type()), ' ', tensor.sizes());
  }
  if (spec.extent != Extent::fixed) row.resize(field, tensor.sizes());
  const RowField& place = take(row, field);
  if (tensor.is_cpu() && tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg() &&
      !spec.channels_last && place.count > 0) {
    std::memcpy(place.data, tensor.const_data_ptr(), tensor.nbytes());
  } else {
    row.tensor(field).copy_(tensor);
  }
}

std::uint64_t RowAccess::seed(const Row& row) { return row.cursor_.seed_; }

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

std::size_t Row::find(std::string_view name) const { return cursor_.schema_.place_of(name); }

void Row::check(std::size_t field, std::optional<at::ScalarType> dtype) const {
  const Field& spec = cursor_.schema_.at(field);
  if (dtype && *dtype != spec.dtype) detail::refuse_dtype(spec, *dtype);
  if (fields_[field].varying != nullptr && fields_[field].varying->sizes.empty()) {
    detail::fail("field ", detail::quote(spec.name),
                 " varies in length: fill must call row.resize for it first");
  }
}

// The tensor has a storage of its own, so that resizing it fails instead of reaching the next row.
at::Tensor Row::tensor(std::size_t field) {
  check(field, std::nullopt);
  detail::RowField& place = fields_[field];
  const std::size_t bytes = place.count * c10::elementSize(place.dtype);
  if (!std::exchange(place.is_taken, true) && bytes > 0) std::memset(place.data, 0, bytes);
  c10::Storage storage = detail::borrowed_storage(
      place.data, bytes,
      std::make_shared<c10::Storage>(place.varying != nullptr ? place.varying->storage
                                                              : *place.buffer));
  return place.varying != nullptr
             ? detail::contiguous_view_of(std::move(storage), place.dtype, place.varying->sizes)
             : detail::field_view(std::move(storage), cursor_.schema_[field], {});
}

void Row::resize(std::size_t field, at::IntArrayRef sizes) {
  const detail::CheckedField& spec = cursor_.schema_.at(field);
  if (spec.extent == Extent::fixed) {
    detail::fail("field ", detail::quote(spec.name),
                 " has a fixed shape; give it Extent::padded or Extent::ragged");
  }
  at::DimVector shape = {0};
  const at::IntArrayRef given = sizes.size() == 1 ? at::IntArrayRef(spec.shape) : sizes;
  shape.assign(given.begin(), given.end());
  if (sizes.size() == 1) shape[spec.length_dim] = sizes[0];
  if (std::string why; !spec.allows(shape, &why)) throw Error(why);

  detail::RowField& place = fields_[field];
  detail::VaryingRow& own = *place.varying;
  const auto count = static_cast<std::size_t>(c10::multiply_integers(shape));
  const std::size_t bytes = count * c10::elementSize(spec.dtype);
  if (!own.storage || own.storage.use_count() > 1 || own.storage.nbytes() < bytes) {
    own.storage = detail::allocate_storage(bytes);
  }
  own.sizes = std::move(shape);
  place.data = own.storage.mutable_data();
  place.count = count;
  place.is_taken = false;
}

void Rows::refuse(std::size_t i, std::size_t field, at::ScalarType dtype) const {
  if (i >= size()) detail::fail("there is no row ", i, " among these ", size());
  detail::refuse_dtype(schema_->at(field), dtype);
}

}  // namespace hodcart
