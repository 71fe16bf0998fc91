#include "arrow_schema.hpp"

#include <arrow/extension/fixed_shape_tensor.h>
#include <arrow/extension/variable_shape_tensor.h>
#include <arrow/type_traits.h>
#include <arrow/util/key_value_metadata.h>

#include <nlohmann/json.hpp>
#include <numeric>

namespace hodcart::detail {
namespace {

std::optional<at::ScalarType> number_dtype(const arrow::DataType& type) {
  using arrow::Type;
  static const std::map<Type::type, at::ScalarType> dtypes{
      {Type::BOOL, at::kBool},       {Type::UINT8, at::kByte},     {Type::INT8, at::kChar},
      {Type::UINT16, at::kUInt16},   {Type::INT16, at::kShort},    {Type::UINT32, at::kUInt32},
      {Type::INT32, at::kInt},       {Type::UINT64, at::kUInt64},  {Type::INT64, at::kLong},
      {Type::HALF_FLOAT, at::kHalf}, {Type::FLOAT, at::kFloat},    {Type::DOUBLE, at::kDouble},
      {Type::DATE32, at::kInt},      {Type::DATE64, at::kLong},    {Type::TIME32, at::kInt},
      {Type::TIME64, at::kLong},     {Type::TIMESTAMP, at::kLong}, {Type::DURATION, at::kLong}};
  const auto found = dtypes.find(type.id());
  return found == dtypes.end() ? std::nullopt : std::optional(found->second);
}

int leaves_in(const arrow::DataType& type) {
  int leaves = type.num_fields() == 0 ? 1 : 0;
  for (const auto& field : type.fields()) leaves += leaves_in(*field->type());
  return leaves;
}

void read_tensor_layout(const arrow::ExtensionType& extension, ColumnType& type) {
  using namespace arrow::extension;
  if (const auto* tensor = dynamic_cast<const FixedShapeTensorType*>(&extension)) {
    type.stored_shape = tensor->shape();
    type.permutation = tensor->permutation();
    if (!type.permutation.empty()) return;
    type.permutation.resize(type.stored_shape.size());
    std::iota(type.permutation.begin(), type.permutation.end(), 0);
  } else if (const auto* varying = dynamic_cast<const VariableShapeTensorType*>(&extension)) {
    // Its members "data" and "shape" would say nothing of the permutation.
    if (std::ranges::is_sorted(varying->permutation())) return;
    type.kind = ColumnType::Kind::refused;
    type.name = "permuted tensors of varying shape";
  }
}

void read_time_unit(const arrow::DataType& values, ColumnType& type) {
  using arrow::Type;
  const auto set = [&](std::string family, arrow::TimeUnit::type unit) {
    constexpr std::array<std::int64_t, 4> nanoseconds{1'000'000'000, 1'000'000, 1000, 1};
    type.time_family = std::move(family);
    type.time_unit = nanoseconds.at(unit);
    type.name = values.ToString();
  };
  const Type::type id = values.id();
  if (id == Type::TIMESTAMP) {
    const auto& moment = static_cast<const arrow::TimestampType&>(values);
    set(moment.timezone().empty() ? "local" : "UTC", moment.unit());
  } else if (id == Type::DURATION) {
    set("duration", static_cast<const arrow::DurationType&>(values).unit());
  } else if (id == Type::TIME32 || id == Type::TIME64) {
    set("time", static_cast<const arrow::TimeType&>(values).unit());
  } else if (id == Type::DATE32 || id == Type::DATE64) {
    set("date", arrow::TimeUnit::MILLI);
    if (id == Type::DATE32) type.time_unit *= milliseconds_in_day;
  }
}

void read_leaf_type(const arrow::DataType& type, const ColumnUse& use, ColumnType& own) {
  using arrow::Type;
  if (own.kind == ColumnType::Kind::refused) return;
  const arrow::DataType& values =
      type.id() == Type::DICTIONARY ? *static_cast<const arrow::DictionaryType&>(type).value_type()
                                    : type;
  const Type::type id = values.id();
  if (const std::optional<at::ScalarType> dtype = number_dtype(values)) {
    own.kind = ColumnType::Kind::numbers;
    own.dtype = *dtype;
    read_time_unit(values, own);
  } else if (arrow::is_decimal(id) && (use.has_dtype || use.has_classes || use.is_hashed)) {
    own.kind = ColumnType::Kind::numbers;
    own.dtype = use.may_round && !use.is_read_as_text() ? at::kDouble : at::kLong;
  } else if (arrow::is_base_binary_like(id) || arrow::is_binary_view_like(id) ||
             id == Type::FIXED_SIZE_BINARY) {
    own.kind = ColumnType::Kind::text;
    own.dtype = at::kByte;
    own.is_binary = !arrow::is_string(id) && id != Type::STRING_VIEW;
  } else if (id != Type::NA) {
    own.kind = ColumnType::Kind::refused;
    own.name = values.ToString();
  }
}

struct Flattening {
  void add(const arrow::DataType& type, Column column) {
    using arrow::Type;
    const Type::type id = type.id();
    if (id == Type::EXTENSION) {
      const auto& extension = static_cast<const arrow::ExtensionType&>(type);
      read_tensor_layout(extension, column.type);
      return add(*extension.storage_type(), std::move(column));
    }
    if (id == Type::STRUCT) {
      for (const auto& field : type.fields()) {
        Column inner = column;
        inner.name += '.' + inner.path.emplace_back(field->name());
        add(*field->type(), std::move(inner));
      }
      return;
    }
    if (id == Type::LIST || id == Type::LARGE_LIST || id == Type::FIXED_SIZE_LIST ||
        id == Type::MAP) {
      const auto* fixed = dynamic_cast<const arrow::FixedSizeListType*>(&type);
      column.type.shape.push_back(fixed != nullptr ? fixed->list_size() : -1);
      return add(*type.field(0)->type(), std::move(column));
    }
    read_leaf_type(type, request.use_of(column.name), column.type);
    if (counts_leaves) column.column_index = leaves;
    leaves += leaves_in(type);
    columns.push_back(std::move(column));
  }

  const TableRequest& request;
  bool counts_leaves;
  std::vector<Column> columns{};
  int leaves = 0;
};

void read_feature(const nlohmann::json& feature, Column& column, std::size_t depth) {
  if (feature.is_array() && feature.size() == 1) return read_feature(feature[0], column, depth);
  if (!feature.is_object()) return;
  const nlohmann::json type = feature.value("_type", nlohmann::json());
  if (type == "ClassLabel" && feature.contains("names")) {
    for (const nlohmann::json& name : feature["names"]) {
      column.classes.push_back(name.is_string() ? name.get<std::string>() : name.dump());
    }
  } else if (type == "Image" || type == "Audio" || type == "Video" || type == "Pdf" ||
             type == "Nifti") {
    column.may_be_null = column.path.back() == "path";
  } else if (type.is_string() && feature.contains("feature")) {
    read_feature(feature["feature"], column, depth);
  } else if (depth < column.path.size() && feature.contains(column.path[depth])) {
    read_feature(feature[column.path[depth]], column, depth + 1);
  }
}

}  // namespace

std::vector<Column> columns_of(const arrow::Schema& schema, const TableRequest& request,
                               bool counts_leaves) {
  Flattening flattening{request, counts_leaves};
  for (int i = 0; i < schema.num_fields(); ++i) {
    const std::string& name = schema.field(i)->name();
    flattening.add(*schema.field(i)->type(), {.name = name, .path = {name}, .column_index = i});
  }
  std::vector<Column> columns = std::move(flattening.columns);
  if (!schema.metadata()) return columns;
  constexpr int deepest = 64;
  const auto json = nlohmann::json::parse(
      schema.metadata()->Get("huggingface").ValueOr(""),
      [](int depth, auto /*event*/, const auto& /*parsed*/) { return depth < deepest; }, false);
  const nlohmann::json::json_pointer features("/info/features");
  if (!json.contains(features)) return columns;
  for (Column& column : columns) read_feature(json[features], column, 0);
  return columns;
}

}  // namespace hodcart::detail
