#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <hodcart/tables.hpp>
#include <set>

#include "column_names.hpp"

namespace hodcart::detail {

/// What the options do with a column, by its own name or by that of a stack.
struct ColumnUse {
  [[nodiscard]] bool is_read_as_text() const { return is_text || has_classes || is_hashed; }
  [[nodiscard]] bool is_used_as_number() const { return takes_numbers && !is_read_as_text(); }

  bool is_text = false;
  bool has_classes = false;
  bool is_hashed = false;
  bool takes_numbers = false;  // It is in a stack, or has a dtype, or a number for its nulls.
  bool fills_nulls = false;
  bool has_dtype = false;
  bool may_round = false;  // That dtype has fractions.
};

/// The options of one table, as its readers ask about them. Any thread may use it.
class TableRequest {
 public:
  explicit TableRequest(TableOptions given);

  /// The names that `columns` and `stack` have. There are none if every column is wanted.
  [[nodiscard]] const std::vector<std::string>& wanted() const { return wanted_; }
  /// Whether the column is wanted, or lies inside a struct that is, or is a struct around one.
  [[nodiscard]] bool needs(std::string_view column) const;
  [[nodiscard]] ColumnUse use_of(std::string_view column) const;
  /// Those that are wanted, each under its wanted name. One that is missing is left out.
  [[nodiscard]] std::vector<Column> chosen_of(std::vector<Column> all) const;
  /// Of all that decides which values the table has.
  [[nodiscard]] std::uint64_t hash() const;

  const TableOptions options;

 private:
  std::vector<std::string> wanted_;
  std::set<std::string, std::less<>> wanted_keys_;
  boost::unordered_flat_map<std::string, ColumnUse> uses_;  // By key.
};

/// The indices of the columns that a name selects: the one that has it, or a struct's members.
std::vector<std::size_t> columns_named(std::string_view name, std::span<const Column> columns,
                                       const NameIndex& index);

/// The first few names, for an error that says which there are.
std::string listed_names(std::span<const Column> columns);

}  // namespace hodcart::detail
