#pragma once

#include <hodcart/detail/row_cursor.hpp>

namespace hodcart::detail {

/// A row with other fields than its outer one. Each of them is one of the outer row's, or lies in
/// memory of this row's own.
class InnerRow {
 public:
  InnerRow(std::vector<Field> fields, FillContext& context);

  /// Points each field where its route says.
  void connect(std::span<RowField> outer, Routes routes, bool wants_all);
  /// Tells the outer row what was written. Throws Error if a wanted field was not.
  void disconnect(std::span<RowField> outer, Routes routes);

  const Schema schema;
  /// The size of the dataset that it is for, when that was last asked.
  std::int64_t dataset_size = 0;
  /// Once `fill_from` has matched the names.
  std::optional<std::vector<Route>> routes_by_name;

 private:
  void connect_aside(std::size_t field, bool is_wanted);

  std::vector<FieldMemory> memory_;

 public:
  RowCursor cursor;
};

}  // namespace hodcart::detail
