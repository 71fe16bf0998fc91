#pragma once

// A table's columns, once its structs are flattened.

#include <ATen/core/DimVector.h>
#include <c10/core/ScalarType.h>

#include <optional>
#include <string>
#include <vector>

namespace hodcart::detail {

struct ColumnType {
  enum class Kind { nulls, numbers, text, refused };
  bool operator==(const ColumnType&) const = default;

  Kind kind = Kind::nulls;
  at::ScalarType dtype = at::kDouble;
  std::vector<std::int64_t> shape{};  // Of its lists, with -1 for one that varies.
  std::string name{};                 // Arrow's, for times and what is refused.
  /// Times of one family differ only in the nanoseconds of their unit.
  std::string time_family{};
  std::int64_t time_unit = 1;
  /// If the innermost list is a tensor: its shape as it is stored, and which of those sizes comes
  /// first, second and so on in the tensor.
  std::vector<std::int64_t> stored_shape{};
  std::vector<std::int64_t> permutation{};
  bool is_binary = false;  // Its text may be any bytes.

  /// The sizes of a row whose lists have those lengths.
  [[nodiscard]] at::DimVector sizes_of(at::IntArrayRef lengths) const;
};

struct Column {
  enum class Origin { file, folder, absent };

  std::string name{};
  std::vector<std::string> path{};  // Through the structs.
  ColumnType type{};
  /// Its index in the file: among Parquet's leaves, Arrow's outermost fields or a CSV's cells.
  int column_index = 0;
  Origin origin = Origin::file;
  /// For a column that a folder's name gives. Nothing is a null.
  std::optional<std::string> constant{};
  /// What the stored numbers are multiplied by, to be in the table's unit of time.
  std::int64_t scale = 1;
  std::vector<std::string> classes{};
  bool may_be_null = false;  // A null is then empty text.
  /// It is read as text, but all of it was written as numbers.
  bool spells_numbers = false;
};

std::string describe(const ColumnType& type);
/// The dtype that holds the numbers of both, by NumPy's rule.
at::ScalarType common_dtype(at::ScalarType a, at::ScalarType b);
/// The type that holds the values of both, or nothing.
std::optional<ColumnType> widened(const ColumnType& a, const ColumnType& b);

}  // namespace hodcart::detail
