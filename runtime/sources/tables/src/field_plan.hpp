#pragma once

// Which columns make which fields.

#include <boost/unordered/unordered_flat_map.hpp>

#include "table_file.hpp"

namespace hodcart::detail {

struct FieldPlan {
  struct Source {
    std::size_t column = 0;  // In each file's `columns`.
    std::string name{};
    Value null{};  // None, if a null is a bad example. For numbers, a scalar of the field's dtype.
  };

  Field field;
  std::vector<Source> sources{};  // One, but for a stack.
  bool is_stack = false;
  bool has_given_dtype = false;
  bool is_label_from_text = false;
  bool is_renumbered = false;  // Its files name their labels, but the options have their own order.
  boost::unordered_flat_map<std::string, std::int64_t> labels{};  // In both of those cases.
};

/// Puts the columns of all files in one order, with one type each. Throws Error if they differ.
std::vector<Column> unite_columns(std::span<const std::unique_ptr<TableFile>> files,
                                  const TableOptions& options);

/// Throws Error for a bad option. A field of labels may still lack its classes.
std::vector<FieldPlan> plan_fields(const std::vector<Column>& columns, const TableOptions& options);

}  // namespace hodcart::detail
