#pragma once

// The values of many JSON objects, column by column.

#include <boost/unordered/unordered_flat_map.hpp>

#include "cell_parser.hpp"
#include "text_file.hpp"

namespace hodcart::detail {

/// What lies under one key, or in the lists under it. It has a slot for each row, or for each
/// element of the list around it. A slot that nothing was put in is a null.
struct JsonNode {
  enum class Kind { unknown, scalars, list, object, unwanted };

  /// Throws Error if it has held something else.
  void become(Kind wanted, std::int64_t line) {
    if (kind != wanted) change_kind(wanted, line);
  }
  /// Makes it have that many slots, by adding nulls or by dropping the last.
  void resize(std::int64_t slots);
  /// Forgets the keys and kinds that only that row has brought.
  void forget_row(std::int64_t row);
  JsonNode& add_child(std::string child_key, std::string child_name);
  [[nodiscard]] JsonNode* find(std::string_view child_key) const;
  /// Adds the keys, kinds and censuses of a later part, and returns how many keys are new.
  std::int64_t merge(const JsonNode& later);
  /// Appends the columns at and below it.
  void list_columns(Column column, std::vector<SurveyedColumn>& columns) const;
  /// Throws Error that names the object with the most keys.
  [[noreturn]] void refuse_free_keys() const;

  std::string key;
  std::string name;  // The keys that lead to it, joined by dots.
  ColumnUse use;
  Kind kind = Kind::unknown;
  std::int64_t first_line = 0;  // On which it got its kind.
  std::int64_t first_row = 0;   // In which it was made.
  std::int64_t row_of_kind = 0;

  std::vector<std::string_view> cells;  // These are for scalars.
  std::vector<JsonToken> tokens;
  std::optional<CellCensus> census;

  std::vector<std::int64_t> ends;  // These are for a list, whose one child has its elements.
  NullFlags is_null;

  std::vector<std::unique_ptr<JsonNode>> children;
  std::size_t child_index = 0;  // Among its parent's children.
  bool has_plain_key = false;   // JSON can spell it without a backslash.

 private:
  void change_kind(Kind wanted, std::int64_t line);

  boost::unordered_flat_map<std::string_view, JsonNode*> by_key_;
};

}  // namespace hodcart::detail
