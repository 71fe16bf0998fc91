#pragma once

// Which columns make which fields.

#include "labeller.hpp"
#include "table_file.hpp"

namespace hodcart::detail {

struct FieldPlan {
  enum class Form {
    numbers,  ///< One, or a list or tensor of them.
    stack,
    text,
    text_list,
    counts,  ///< For lists of lists of text: how many texts each inner list has.
  };
  struct Source {
    std::size_t column = 0;  // In the table's and each file's `columns`.
    std::string name{};
    /// What a null stands for: a text, a class's name, or the bytes of a number of the field's
    /// dtype.
    std::optional<std::string> null{};
    std::shared_ptr<Labeller> labeller{};
  };

  Field field;
  Form form = Form::numbers;
  std::vector<Source> sources{};  // One, but for a stack.
  bool has_given_dtype = false;
};

/// A table's columns, and the fields that are made of them.
struct TableLayout {
  /// Throws Error for a bad option.
  TableLayout(std::vector<Column> united, const TableOptions& options);

  /// The sources whose classes are still to be found.
  [[nodiscard]] std::vector<const FieldPlan::Source*> finding() const;
  /// Makes the schema again, with the classes that the labellers now have.
  void update_schema();

  std::vector<Column> columns;
  std::vector<FieldPlan> plans;
  std::shared_ptr<const Schema> schema;
};

}  // namespace hodcart::detail
