#include "column_values.hpp"

#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>
#include <arrow/extension_type.h>

#include <hodcart/detail/describe.hpp>

namespace hodcart::detail {
namespace {

template <class Use>
void with_list(const arrow::Array& array, Use use) {
  if (array.type_id() == arrow::Type::LIST) use(static_cast<const arrow::ListArray&>(array));
  if (array.type_id() == arrow::Type::LARGE_LIST)
    use(static_cast<const arrow::LargeListArray&>(array));
  if (array.type_id() == arrow::Type::FIXED_SIZE_LIST)
    use(static_cast<const arrow::FixedSizeListArray&>(array));
}

at::Tensor numbers_of(const arrow::Array& array, at::ScalarType dtype) {
  if (array.type_id() == arrow::Type::NA || array.length() == 0)
    return at::zeros({array.length()}, dtype);
  if (array.type_id() == arrow::Type::BOOL) {
    const at::Tensor truths = at::empty({array.length()}, at::kBool);
    bool* out = truths.mutable_data_ptr<bool>();
    for (std::int64_t i = 0; i < array.length(); ++i)
      out[i] = static_cast<const arrow::BooleanArray&>(array).Value(i);
    return truths;
  }
  // Only a file whose types are inferred has whole numbers where its table has fractions.
  if (array.type_id() == arrow::Type::INT64) dtype = at::kLong;
  if (array.type_id() == arrow::Type::UINT64) dtype = at::kUInt64;
  const std::uint8_t* first =
      array.data()->buffers[1]->data() + array.offset() * c10::elementSize(dtype);
  return at::from_blob(const_cast<std::uint8_t*>(first), {array.length()}, dtype);
}

}  // namespace

at::Tensor converted(const at::Tensor& numbers, at::ScalarType dtype, bool may_round,
                     std::vector<std::int64_t>& misfits) {
  if (numbers.scalar_type() == dtype) return numbers;
  at::Tensor result = numbers.to(dtype);
  if (!may_round && dtype == at::kDouble && numbers.element_size() == sizeof(std::int64_t)) {
    const at::Tensor back = result.to(numbers.scalar_type());
    const auto* whole = static_cast<const std::int64_t*>(numbers.const_data_ptr());
    const auto* rounded = static_cast<const std::int64_t*>(back.const_data_ptr());
    for (std::int64_t i = 0; i < numbers.numel(); ++i) {
      if (whole[i] != rounded[i]) misfits.push_back(i);
    }
    return result;
  }
  const at::Tensor before = numbers.to(at::kDouble);
  const at::Tensor after = result.to(at::kDouble);
  const auto* from = before.const_data_ptr<double>();
  const auto* to = after.const_data_ptr<double>();
  const bool has_fractions = at::isFloatingType(dtype);
  for (std::int64_t i = 0; i < numbers.numel(); ++i) {
    if (has_fractions ? std::isfinite(from[i]) && !std::isfinite(to[i]) : from[i] != to[i])
      misfits.push_back(i);
  }
  return result;
}

ColumnValues::ColumnValues(const arrow::RecordBatch& batch, const Column& column)
    : column_(column), leaf_(batch.GetColumnByName(column.path.front())) {
  for (std::size_t depth = 1; leaf_;) {
    const std::shared_ptr<arrow::Array> outer = leaf_;
    if (outer->type_id() == arrow::Type::EXTENSION) {
      leaf_ = static_cast<const arrow::ExtensionArray&>(*outer).storage();
      continue;
    }
    if (outer->type_id() == arrow::Type::STRUCT) {
      leaf_ =
          static_cast<const arrow::StructArray&>(*outer).GetFieldByName(column.path.at(depth++));
    }
    with_list(*outer, [&](const auto& list) { leaf_ = list.values(); });
    if (leaf_ == outer) break;
    levels_.push_back(outer);
  }
  if (!leaf_) fail("its column ", quote(column.name), " cannot be told from another");
  values_ = leaf_->type_id() == arrow::Type::DICTIONARY
                ? static_cast<const arrow::DictionaryArray&>(*leaf_).dictionary()
                : leaf_;
  has_nulls_ = leaf_->null_count() > 0 || values_->null_count() > 0;
  if (std::ranges::is_sorted(column.type.permutation)) return;
  const at::Tensor places = at::arange(column.type.shape.back()).view(column.type.stored_shape);
  stored_places_ = places.permute(column.type.permutation).flatten().contiguous();
}

std::int64_t ColumnValues::stored_place(std::int64_t element) const {
  if (!stored_places_.defined()) return element;
  const std::int64_t within = element % stored_places_.numel();
  return element - within + stored_places_.const_data_ptr<std::int64_t>()[within];
}

bool ColumnValues::is_dense() const {
  return std::ranges::count(column_.type.shape, -1) == 0 && leaf_->type_id() != arrow::Type::NA &&
         std::ranges::all_of(levels_, [](const auto& level) { return level->null_count() == 0; });
}

ColumnValues::Cell ColumnValues::cell(std::int64_t row) const {
  Cell cell{row, row + 1};
  for (const std::shared_ptr<arrow::Array>& level : levels_) {
    for (std::int64_t i = cell.begin; i < cell.end && level->null_count() > 0; ++i) {
      if (level->IsNull(i)) return {.is_null = true};
    }
    with_list(*level, [&](const auto& list) {
      if (cell.begin == cell.end)
        return cell.sizes.push_back(
            std::max<std::int64_t>(column_.type.shape[cell.sizes.size()], 0));
      const std::int64_t length = list.value_length(cell.begin);
      for (std::int64_t i = cell.begin + 1; i < cell.end; ++i)
        cell.is_uneven = cell.is_uneven || list.value_length(i) != length;
      cell.sizes.push_back(length);
      cell.end = list.value_offset(cell.end - 1) + list.value_length(cell.end - 1);
      cell.begin = list.value_offset(cell.begin);
    });
  }
  // A file with only nulls or empty lists may have fewer levels than its table.
  cell.is_null = cell.sizes.size() < column_.type.shape.size() && cell.begin < cell.end;
  cell.sizes.resize(column_.type.shape.size());
  if (!column_.type.permutation.empty()) cell.sizes = column_.type.sizes_of(cell.sizes);
  return cell;
}

bool ColumnValues::is_null(std::int64_t element) const {
  if (!has_nulls_) return false;
  element = stored_place(element);
  if (leaf_->IsNull(element)) return true;
  return values_ != leaf_ &&
         values_->IsNull(static_cast<const arrow::DictionaryArray&>(*leaf_).GetValueIndex(element));
}

std::string_view ColumnValues::text(std::int64_t element) const {
  if (values_ != leaf_)
    element = static_cast<const arrow::DictionaryArray&>(*leaf_).GetValueIndex(element);
  const arrow::Type::type id = values_->type_id();
  if (arrow::is_binary_like(id))
    return static_cast<const arrow::BinaryArray&>(*values_).GetView(element);
  if (arrow::is_large_binary_like(id))
    return static_cast<const arrow::LargeBinaryArray&>(*values_).GetView(element);
  if (arrow::is_binary_view_like(id))
    return static_cast<const arrow::BinaryViewArray&>(*values_).GetView(element);
  return static_cast<const arrow::FixedSizeBinaryArray&>(*values_).GetView(element);
}

at::Tensor ColumnValues::numbers() const {
  at::Tensor values = numbers_of(*values_, column_.type.dtype);
  if (stored_places_.defined() && values.numel() > 0) {
    const ColumnType& type = column_.type;
    const std::int64_t tensors = values.numel() / type.shape.back();
    at::DimVector sizes{tensors};
    sizes.append(type.stored_shape.begin(), type.stored_shape.end());
    at::DimVector order{0};
    for (const std::int64_t dim : type.permutation) order.push_back(dim + 1);
    return values.slice(0, 0, tensors * type.shape.back())
        .view(sizes)
        .permute(order)
        .contiguous()
        .flatten();
  }
  if (values_ == leaf_) return values;
  const at::Tensor chosen = at::zeros({leaf_->length()}, values.scalar_type());
  const std::int64_t width = values.element_size();
  for (std::int64_t i = 0; i < leaf_->length(); ++i) {
    if (leaf_->IsNull(i)) continue;
    const std::int64_t place = static_cast<const arrow::DictionaryArray&>(*leaf_).GetValueIndex(i);
    std::memcpy(static_cast<char*>(chosen.mutable_data_ptr()) + i * width,
                static_cast<const char*>(values.const_data_ptr()) + place * width, width);
  }
  return chosen;
}

}  // namespace hodcart::detail
