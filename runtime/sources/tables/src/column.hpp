#pragma once

// A table's columns, once its structs are flattened.

#include <arrow/type.h>

#include <hodcart/tables.hpp>

#include "number_census.hpp"

namespace hodcart::detail {

struct ColumnType {
  enum class Kind { nulls, numbers, text, refused };
  bool operator==(const ColumnType&) const = default;

  Kind kind = Kind::nulls;
  at::ScalarType dtype = at::kDouble;
  std::vector<std::int64_t> shape{};  // Of its lists, with -1 for one that varies.
  std::string name{};                 // Arrow's, for times and what is refused.
  /// If the innermost list is a tensor: its shape as it is stored, and which of those sizes comes
  /// first, second and so on in the tensor.
  std::vector<std::int64_t> stored_shape{};
  std::vector<std::int64_t> permutation{};

  /// The sizes of a row whose lists have those lengths.
  [[nodiscard]] at::DimVector sizes_of(at::IntArrayRef lengths) const;
};

struct Column {
  std::string name;
  std::vector<std::string> path{};  // Through the structs.
  ColumnType type{};
  int leaf = 0;    // Its number among the leaves of the schema, as Parquet counts columns.
  int source = 0;  // The number of its outermost field.
  std::vector<std::string> classes{};
  bool may_be_null = false;  // A null is then empty text.
  NumberCensus numbers{};    // In a text file.
};

/// With the classes from Hugging Face's metadata.
std::vector<Column> columns_of(const arrow::Schema& schema);
std::string describe(const ColumnType& type);
/// The type that holds the values of both, as they are inferred from text; or nothing.
std::optional<ColumnType> widened(const ColumnType& a, const ColumnType& b);

/// Equal for names that differ only in letter case, and in how their words are joined.
std::string column_key(std::string_view name);
/// The names that the options ask for. None, if they ask for all.
std::vector<std::string> wanted_names(const TableOptions& options);
/// Whether `nulls` gives the column a value, or a stack that it is in.
bool has_value_for_null(const TableOptions& options, std::string_view column);
/// Whether `dtypes` asks for fractions in the same way.
bool may_round(const TableOptions& options, std::string_view column);
/// Each of the wanted ones under its wanted name, or all. Throws Error for one that is missing.
std::vector<Column> chosen_columns(std::vector<Column> all, const TableOptions& options);

/// Finds things by name: the same name or, failing that, the only one with the same key.
class NameIndex {
 public:
  template <class Range, class NameOf = std::identity>
  explicit NameIndex(const Range& range, NameOf name_of = {}) {
    for (const auto& element : range) add(std::invoke(name_of, element));
  }
  /// Throws Error if several fit.
  [[nodiscard]] std::optional<std::size_t> find(std::string_view name) const;

 private:
  void add(const std::string& name);

  std::vector<std::string> names_;
  std::multimap<std::string, std::size_t> by_key_;
};

}  // namespace hodcart::detail
