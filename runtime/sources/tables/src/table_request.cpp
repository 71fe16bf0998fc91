#include "table_request.hpp"

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/hashing.hpp>

namespace hodcart::detail {
namespace {

/// Where the part of a column's name ends that names the struct with that key, if one does.
std::optional<std::size_t> end_of_struct(std::string_view column, const std::string& key) {
  for (std::size_t dot = column.find('.'); dot != column.npos; dot = column.find('.', dot + 1)) {
    if (column_key(column.substr(0, dot)) == key) return dot;
  }
  return std::nullopt;
}

}  // namespace

TableRequest::TableRequest(TableOptions given) : options(std::move(given)) {
  std::set<std::string_view> seen;
  const auto want = [&](const std::string& name) {
    if (seen.insert(name).second) wanted_.push_back(name);
    wanted_keys_.insert(column_key(name));
  };
  std::ranges::for_each(options.columns, want);
  for (const auto& [field, stacked] : options.stack) std::ranges::for_each(stacked, want);

  const auto mark = [&](const std::string& name, bool ColumnUse::* flag) {
    uses_[column_key(name)].*flag = true;
    for (const auto& [field, stacked] : options.stack) {
      if (field != name) continue;
      for (const std::string& column : stacked) uses_[column_key(column)].*flag = true;
    }
  };
  for (const auto& [field, stacked] : options.stack) mark(field, &ColumnUse::takes_numbers);
  for (const std::string& name : options.text) mark(name, &ColumnUse::is_text);
  for (const auto& [name, classes] : options.classes) mark(name, &ColumnUse::has_classes);
  for (const auto& [name, buckets] : options.hash) mark(name, &ColumnUse::is_hashed);
  for (const auto& [name, null] : options.nulls) {
    mark(name, &ColumnUse::fills_nulls);
    if (null.kind() != Value::Kind::string) mark(name, &ColumnUse::takes_numbers);
  }
  for (const auto& [name, dtype] : options.dtypes) {
    mark(name, &ColumnUse::has_dtype);
    mark(name, &ColumnUse::takes_numbers);
    if (at::isFloatingType(dtype)) mark(name, &ColumnUse::may_round);
  }
}

bool TableRequest::needs(std::string_view column) const {
  if (wanted_.empty()) return true;
  for (std::size_t dot = column.find('.'); dot != column.npos; dot = column.find('.', dot + 1)) {
    if (wanted_keys_.contains(column_key(column.substr(0, dot)))) return true;
  }
  const std::string key = column_key(column);
  const auto inside = wanted_keys_.lower_bound(key + '.');
  return wanted_keys_.contains(key) ||
         (inside != wanted_keys_.end() && inside->starts_with(key + '.'));
}

ColumnUse TableRequest::use_of(std::string_view column) const {
  if (uses_.empty()) return {};
  const auto found = uses_.find(column_key(column));
  return found == uses_.end() ? ColumnUse() : found->second;
}

std::vector<Column> TableRequest::chosen_of(std::vector<Column> all) const {
  const NameIndex index(all, &Column::name);
  if (wanted_.empty()) {
    for (const Column& column : all) static_cast<void>(index.find(column.name));  // It has no twin.
    return all;
  }
  std::vector<Column> chosen;
  std::set<std::string> names;
  for (const std::string& wanted : wanted_) {
    const bool is_struct = !index.find(wanted);
    for (const std::size_t column_index : columns_named(wanted, all, index)) {
      const std::string& own = all[column_index].name;
      std::string name = wanted;
      if (is_struct) name += own.substr(end_of_struct(own, column_key(wanted)).value_or(0));
      if (names.insert(name).second) chosen.emplace_back(all[column_index]).name = std::move(name);
    }
  }
  return chosen;
}

std::uint64_t TableRequest::hash() const {
  // The bindings stop compiling when an option is added, and so none is forgotten.
  const auto& [columns, stack, dtypes, nulls, classes, cache_bytes, text, delimiter, decimal_point,
               header_line, names, quoting, escape, padding, keep_empty_rows, missing, thousands,
               units, buckets, unknown, ragged, lines, split] = options;
  Hasher hasher;
  hasher.add(columns, stack, dtypes, classes, text, delimiter, decimal_point, header_line, names,
             quoting, escape, padding, keep_empty_rows, missing, thousands, units, buckets, unknown,
             ragged, lines);
  for (const auto& [name, null] : nulls) {
    const bool is_text = null.kind() == Value::Kind::string;
    hasher.add(name, is_text, is_text ? null.as<std::string>() : describe(null));
  }
  return hasher.value();
}

std::vector<std::size_t> columns_named(std::string_view name, std::span<const Column> columns,
                                       const NameIndex& index) {
  if (const std::optional<std::size_t> column_index = index.find(name)) return {*column_index};
  const std::string key = column_key(name);
  std::vector<std::size_t> members;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].path.size() > 1 && end_of_struct(columns[i].name, key)) members.push_back(i);
  }
  return members;
}

std::string listed_names(std::span<const Column> columns) {
  constexpr std::size_t most_shown = 30;
  std::string listed = columns.empty() ? "none" : "";
  for (std::size_t i = 0; i < std::min(columns.size(), most_shown); ++i) {
    listed += (i == 0 ? "" : ", ") + quote(columns[i].name);
  }
  return listed + (columns.size() > most_shown ? " and more" : "");
}

}  // namespace hodcart::detail
