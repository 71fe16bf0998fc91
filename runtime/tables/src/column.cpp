#include "column.hpp"

#include <arrow/extension_type.h>
#include <arrow/type_traits.h>
#include <arrow/util/key_value_metadata.h>

#include <boost/algorithm/string/erase.hpp>
#include <hodcart/detail/describe.hpp>
#include <nlohmann/json.hpp>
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

void flatten(const arrow::DataType& type, Column column, std::vector<Column>& columns,
             int& leaves) {
  using arrow::Type;
  const Type::type id = type.id();
  if (id == Type::EXTENSION) {
    return flatten(*static_cast<const arrow::ExtensionType&>(type).storage_type(), column, columns,
                   leaves);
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
  if (const std::optional<at::ScalarType> dtype = dtype_of(values)) {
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

std::string describe(const ColumnType& type) {
  std::string text;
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
    const bool are_whole = narrow.kind == ColumnType::Kind::numbers && wide.kind == narrow.kind &&
                           narrow.shape == wide.shape && narrow.dtype == at::kLong &&
                           wide.dtype == at::kDouble;
    if (narrow == wide || are_nulls || are_whole) return wide;
  }
  return std::nullopt;
}

std::string column_key(std::string_view name) {
  std::string key;
  for (const char letter : name) {
    if (std::string_view(" \t\r\n_-").find(letter) != std::string_view::npos) continue;
    key += std::tolower(letter, std::locale::classic());
  }
  boost::erase_all(key, "\u00a0");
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
