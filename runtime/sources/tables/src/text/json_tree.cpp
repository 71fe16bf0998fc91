#include "json_tree.hpp"

namespace hodcart::detail {
namespace {

std::string_view word_for(JsonNode::Kind kind) {
  if (kind == JsonNode::Kind::list) return "a list";
  return kind == JsonNode::Kind::object ? "an object" : "a plain value";
}

const JsonNode& widest_in(const JsonNode& node) {
  const JsonNode* widest = &node;
  for (const auto& child : node.children) {
    const JsonNode& inner = widest_in(*child);
    if (inner.children.size() > widest->children.size()) widest = &inner;
  }
  return *widest;
}

}  // namespace

void JsonNode::change_kind(Kind wanted, std::int64_t line) {
  if (kind != Kind::unknown) {
    fail_damaged("line ", line, ": ", quote(name), " holds ", word_for(wanted), ", but ",
                 word_for(kind), " on line ", first_line,
                 "; mend the line, or leave that key out of `columns`",
                 kind == Kind::list || wanted == Kind::list ? "" : ", or list it in `text`");
  }
  kind = wanted;
  first_line = line;
  if (kind == Kind::list) add_child("", name).use = use;
}

void JsonNode::resize(std::int64_t slots) {
  if (kind == Kind::scalars) {
    cells.resize(slots);
    tokens.resize(slots, JsonToken::null);
  } else if (kind == Kind::list) {
    ends.resize(slots, ends.empty() ? 0 : ends.back());
    is_null.resize(slots, 1);
    children.front()->resize(ends.empty() ? 0 : ends.back());
  } else if (kind == Kind::object) {
    for (const auto& child : children) child->resize(slots);
  }
}

void JsonNode::forget_row(std::int64_t row) {
  while (kind == Kind::object && !children.empty() && children.back()->first_row == row) {
    by_key_.erase(children.back()->key);
    children.pop_back();
  }
  for (const auto& child : children) {
    const bool is_new = child->row_of_kind == row && child->kind != Kind::unwanted;
    if (!is_new) {
      child->forget_row(row);
      continue;
    }
    child->resize(0);
    child->by_key_.clear();
    child->children.clear();
    child->kind = Kind::unknown;
  }
}

JsonNode& JsonNode::add_child(std::string child_key, std::string child_name) {
  JsonNode& child = *children.emplace_back(std::make_unique<JsonNode>());
  child.key = std::move(child_key);
  child.name = std::move(child_name);
  child.child_index = children.size() - 1;
  child.has_plain_key = child.key.find_first_of("\"\\") == std::string::npos;
  by_key_.emplace(child.key, &child);
  return child;
}

JsonNode* JsonNode::find(std::string_view child_key) const {
  const auto found = by_key_.find(child_key);
  return found == by_key_.end() ? nullptr : found->second;
}

std::int64_t JsonNode::merge(const JsonNode& later) {
  if (later.kind == Kind::unknown) return 0;
  become(later.kind, later.first_line);
  if (later.census) {
    if (!census) census.emplace();
    census->merge(*later.census);
  }
  std::int64_t added = 0;
  for (const auto& theirs : later.children) {
    constexpr std::size_t most_shown = 100;  // An unwanted key serves only to be listed in errors.
    JsonNode* own = find(theirs->key);
    if (own == nullptr && theirs->kind == Kind::unwanted && children.size() >= most_shown) continue;
    if (own == nullptr) {
      own = &add_child(theirs->key, theirs->name);
      ++added;
    }
    added += own->merge(*theirs);
  }
  return added;
}

void JsonNode::list_columns(Column column, std::vector<SurveyedColumn>& columns) const {
  if (kind == Kind::list) {
    column.type.shape.push_back(-1);
    return children.front()->list_columns(std::move(column), columns);
  }
  if (kind != Kind::object) {
    column.name = name;
    columns.push_back({std::move(column), census.value_or(CellCensus())});
    return;
  }
  for (const auto& child : children) {
    Column inner = column;
    inner.path.push_back(child->key);
    child->list_columns(std::move(inner), columns);
  }
}

void JsonNode::refuse_free_keys() const {
  const JsonNode& widest = widest_in(*this);
  fail_unsupported(widest.name.empty() ? "its rows have" : quote(widest.name) + " has",
                   " too many different keys for each to be a column; list the wanted `columns`",
                   widest.name.empty() ? "" : ", or list that key in `text` to get its JSON");
}

}  // namespace hodcart::detail
