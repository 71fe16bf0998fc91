#include "column.hpp"

#include <arrow/extension/fixed_shape_tensor.h>
#include <arrow/extension/variable_shape_tensor.h>
#include <arrow/type_traits.h>
#include <arrow/util/key_value_metadata.h>

#include <boost/algorithm/string/replace.hpp>
#include <hodcart/detail/describe.hpp>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

namespace hodcart::detail {
namespace {

std::optional<at::ScalarType> dtype_of(const arrow::DataType& type) {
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

/// Whether a space, underscore or hyphen between these two only joins words. Elsewhere it may be a
/// minus or a mark, as in "t-1" and "_id", or keep numbers apart, as in "x1_1".
bool joins_words(char before, char joint, char after) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  if (before == '\0' || after == '\0') return joint == ' ';
  if (joint == '-' && is_digit(after)) return false;
  return !is_digit(before) || !is_digit(after);
}

/// Whether the option has an entry that `counts` for the column, or for a stack that it is in.
template <class Entries, class Counts>
bool has_entry(const Entries& entries, const TableOptions& options, std::string_view column,
               Counts counts) {
  const std::string key = column_key(column);
  const auto is_column = [&](const std::string& name) { return column_key(name) == key; };
  for (const auto& [name, value] : entries) {
    if (!counts(value)) continue;
    if (is_column(name)) return true;
    for (const auto& [stack, stacked] : options.stack) {
      if (stack == name && std::ranges::any_of(stacked, is_column)) return true;
    }
  }
  return false;
}

void flatten(const arrow::DataType& type, Column column, std::vector<Column>& columns,
             int& leaves) {
  using arrow::Type;
  const Type::type id = type.id();
  if (id == Type::EXTENSION) {
    const auto& extension = static_cast<const arrow::ExtensionType&>(type);
    read_tensor_layout(extension, column.type);
    return flatten(*extension.storage_type(), column, columns, leaves);
  }
  if (id == Type::STRUCT) {
    for (const auto& field : type.fields()) {
      Column inner = column;
      inner.name += '.' + inner.path.emplace_back(field->name());
      flatten(*field->type(), std::move(inner), columns, leaves);
    }
    return;
  }
  if (id == Type::LIST || id == Type::LARGE_LIST || id == Type::FIXED_SIZE_LIST) {
    column.type.shape.push_back(id == Type::FIXED_SIZE_LIST
                                    ? static_cast<const arrow::FixedSizeListType&>(type).list_size()
                                    : -1);
    return flatten(*type.field(0)->type(), std::move(column), columns, leaves);
  }

  const arrow::DataType& values =
      id == Type::DICTIONARY ? *static_cast<const arrow::DictionaryType&>(type).value_type() : type;
  const bool is_text = arrow::is_base_binary_like(values.id()) ||
                       arrow::is_binary_view_like(values.id()) ||
                       values.id() == Type::FIXED_SIZE_BINARY;
  ColumnType& own = column.type;
  const std::optional<at::ScalarType> dtype = dtype_of(values);
  if (dtype && own.kind != ColumnType::Kind::refused) {
    own.kind = ColumnType::Kind::numbers;
    own.dtype = *dtype;
    if (!arrow::is_numeric(values.id()) && values.id() != Type::BOOL) own.name = values.ToString();
  } else if (is_text && own.shape.empty()) {
    own.kind = ColumnType::Kind::text;
    own.dtype = at::kByte;
  } else if (values.id() != Type::NA) {
    own.kind = ColumnType::Kind::refused;
    own.name = values.ToString();
  }
  column.leaf = std::exchange(leaves, leaves + leaves_in(type));
  columns.push_back(std::move(column));
}

void read_feature(const nlohmann::json& feature, Column& column, std::size_t depth) {
  if (feature.is_array() && feature.size() == 1) return read_feature(feature[0], column, depth);
  if (!feature.is_object()) return;
  const nlohmann::json type = feature.value("_type", nlohmann::json());
  if (type == "ClassLabel" && feature.contains("names")) {
    for (const nlohmann::json& name : feature["names"]) {
      column.classes.push_back(name.is_string() ? name.get<std::string>() : name.dump());
    }
  } else if (type == "Image" || type == "Audio" || type == "Video") {
    column.may_be_null = column.path.back() == "path";
  } else if (type.is_string() && feature.contains("feature")) {
    read_feature(feature["feature"], column, depth);
  } else if (depth < column.path.size() && feature.contains(column.path[depth])) {
    read_feature(feature[column.path[depth]], column, depth + 1);
  }
}

}  // namespace

std::vector<Column> columns_of(const arrow::Schema& schema) {
  std::vector<Column> columns;
  int leaves = 0;
  for (int i = 0; i < schema.num_fields(); ++i) {
    const std::string& name = schema.field(i)->name();
    flatten(*schema.field(i)->type(), {.name = name, .path = {name}, .source = i}, columns, leaves);
  }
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

at::DimVector ColumnType::sizes_of(at::IntArrayRef lengths) const {
  at::DimVector sizes(lengths);
  if (permutation.empty()) return sizes;
  sizes.pop_back();
  for (const std::int64_t dim : permutation) sizes.push_back(stored_shape.at(dim));
  return sizes;
}

std::string describe(const ColumnType& type) {
  std::string text;
  if (!type.permutation.empty()) {
    text = concat("tensors of ", at::IntArrayRef(type.stored_shape), " in the order ",
                  at::IntArrayRef(type.permutation), ", as ");
  }
  for (const std::int64_t size : type.shape)
    text += size < 0 ? "lists of " : concat("lists of ", size, ' ');
  if (!type.name.empty()) return text + printable(type.name);
  if (type.kind == ColumnType::Kind::numbers) return text + dtype_name(type.dtype);
  return text + (type.kind == ColumnType::Kind::text ? "text" : "nulls");
}

std::optional<ColumnType> widened(const ColumnType& a, const ColumnType& b) {
  for (const auto& [narrow, wide] : {std::tie(a, b), std::tie(b, a)}) {
    const bool are_nulls =
        narrow.kind == ColumnType::Kind::nulls && narrow.shape.size() <= wide.shape.size();
    const bool are_whole =
        narrow.kind == ColumnType::Kind::numbers && wide.kind == narrow.kind &&
        narrow.shape == wide.shape && narrow.dtype != at::kDouble && narrow.dtype != at::kBool &&
        (wide.dtype == at::kDouble || (wide.dtype == at::kUInt64 && narrow.dtype == at::kLong));
    if (narrow == wide || are_nulls || are_whole) return wide;
  }
  return std::nullopt;
}

std::string column_key(std::string_view name) {
  std::string spaced = boost::replace_all_copy(std::string(name), "\u00a0", " ");
  std::ranges::replace_if(
      spaced, [](char letter) { return letter == '\t' || letter == '\r' || letter == '\n'; }, ' ');
  std::string key;
  for (std::size_t i = 0; i < spaced.size(); ++i) {
    const char letter = spaced[i];
    if (letter != ' ' && letter != '_' && letter != '-') {
      key += std::tolower(letter, std::locale::classic());
      continue;
    }
    const std::size_t next = spaced.find_first_not_of(' ', i + 1);
    const char after = next == std::string::npos ? '\0' : spaced[next];
    if (!joins_words(key.empty() ? '\0' : key.back(), letter, after))
      key += letter == '-' ? '-' : '_';
  }
  return key;
}

void NameIndex::add(const std::string& name) {
  by_key_.emplace(column_key(name), names_.size());
  names_.push_back(name);
}

std::optional<std::size_t> NameIndex::find(std::string_view name) const {
  std::vector<std::size_t> alike;
  std::vector<std::size_t> same;
  for (auto [entry, end] = by_key_.equal_range(column_key(name)); entry != end; ++entry) {
    (names_[entry->second] == name ? same : alike).push_back(entry->second);
  }
  const std::vector<std::size_t>& best = same.empty() ? alike : same;
  if (best.size() > 1) {
    fail("both ", quote(names_[best[0]]), " and ", quote(names_[best[1]]), " may be the column ",
         quote(name), "; rename one, or leave it out of `columns`");
  }
  return best.empty() ? std::nullopt : std::optional(best.front());
}

std::vector<std::string> wanted_names(const TableOptions& options) {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  const auto add = [&](const std::vector<std::string>& more) {
    for (const std::string& name : more) {
      if (seen.insert(name).second) names.push_back(name);
    }
  };
  add(options.columns);
  for (const auto& [field, stacked] : options.stack) add(stacked);
  return names;
}

bool has_value_for_null(const TableOptions& options, std::string_view column) {
  return has_entry(options.nulls, options, column, [](const Value& /*value*/) { return true; });
}

bool may_round(const TableOptions& options, std::string_view column) {
  return has_entry(options.dtypes, options, column, at::isFloatingType);
}

std::vector<Column> chosen_columns(std::vector<Column> all, const TableOptions& options) {
  const NameIndex index(all, &Column::name);
  std::vector<std::string> names = wanted_names(options);
  if (names.empty()) std::ranges::transform(all, std::back_inserter(names), &Column::name);
  std::vector<Column> chosen;
  for (std::string& name : names) {
    if (const std::optional<std::size_t> place = index.find(name)) {
      chosen.emplace_back(all[*place]).name = std::move(name);
      continue;
    }
    constexpr std::size_t most_shown = 30;
    std::string known;
    for (std::size_t i = 0; i < std::min(all.size(), most_shown); ++i) {
      known += (i == 0 ? "" : ", ") + quote(all[i].name);
    }
    fail("it has no column ", quote(name), ", but has ", all.empty() ? "none" : known,
         all.size() > most_shown ? " and more" : "");
  }
  return chosen;
}

}  // namespace hodcart::detail
