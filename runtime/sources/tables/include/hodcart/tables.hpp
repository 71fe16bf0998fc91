#pragma once

// Parquet, Arrow IPC, CSV, JSON and plain text as a dataset.

#include <filesystem>
#include <hodcart/loader.hpp>
#include <map>

namespace hodcart {

/// A column is named as in its file, but for spaces and letter case; one in a struct as "a.b".
struct TableOptions {
  /// Each is a field of that name, and a struct's name stands for its members. With neither this
  /// nor `stack`, every column is.
  std::vector<std::string> columns{};
  /// Fields of shape [n] that are made of n columns of numbers, or of categories in `classes` or
  /// `hash`.
  std::vector<std::pair<std::string, std::vector<std::string>>> stack{};
  /// The dtypes of fields of numbers. A number that does not fit is a bad example.
  std::map<std::string, at::ScalarType> dtypes{};
  /// What a null or NaN stands for, by column or stack: a number or a string. Any other null is a
  /// bad example.
  std::map<std::string, Value> nulls{};
  /// Columns or stacks of text or whole numbers that become int64 labels, with their classes in
  /// order. For an empty list they are all that occur in the column, sorted.
  std::map<std::string, std::vector<std::string>> classes{};
  /// Memory of its own for decoded blocks, in place of a share of the budget.
  std::optional<std::int64_t> cache_bytes{};

  /// In CSV and JSON: these columns are text, even where they look like numbers.
  std::vector<std::string> text{};
  /// This and the next five are for CSV. By default the one of comma, semicolon, tab and bar that
  /// makes a table.
  std::optional<char> delimiter{};
  char decimal_point = '.';
  /// The line with the columns' names, counted from 1. By default the first that is no title.
  std::optional<std::int64_t> header_line{};
  /// The columns' names, for a file without a header.
  std::vector<std::string> names{};
  /// The character around a cell that holds delimiters, or '\0' for a file without quoting. By
  /// default it is '"', and a file whose quotes may be plain text is an error.
  std::optional<char> quote{};
  /// The character that makes a quote, a delimiter, a line end or itself plain text; '\0' for none.
  std::optional<char> escape{};

  /// What follows the end of a list in a batch. By default it is -100 for "labels" and for a list
  /// of classes, and else 0.
  std::map<std::string, double> padding{};
  /// Whether a CSV's row with nothing in any cell is an example. By default it is passed over, or
  /// is an error where it may be one.
  std::optional<bool> keep_empty_rows{};

  /// In CSV and JSON: more spellings of null.
  std::vector<std::string> missing{};
  /// In CSV: the character between groups of digits, as in "1,234".
  std::optional<char> thousands{};
  /// In CSV: signs before or after a number that are passed over, such as "$" or "%".
  std::vector<std::string> units{};

  /// Columns or stacks of text or whole numbers that become int64 buckets, with their counts. The
  /// bucket is XXH3-64 of the text, or of the decimal digits, modulo the count.
  std::map<std::string, std::int64_t> hash{};
  /// The label for a value that `classes` lacks, by column or stack. Without one, it is a bad
  /// example.
  std::map<std::string, std::int64_t> unknown{};
  /// Lists that a batch has as one buffer with offsets, as `EmbeddingBag` takes them, and not
  /// padded.
  std::vector<std::string> ragged{};

  /// Whether each line is a row, in the column "text". By default that is so for a file that is
  /// neither named nor shaped as a table.
  std::optional<bool> lines{};
  /// Which split of a folder or pattern to read, such as "train".
  std::string split{};
};

/// Any thread may call any method.
class Table : public Dataset {
 public:
  /// What the labels of a field, or of a stack's column, mean: from `TableOptions::classes`, or
  /// from Hugging Face's metadata. Throws Error for any other.
  [[nodiscard]] virtual const std::vector<std::string>& classes(std::string_view field) const = 0;
};

/// The rows of the files, one after another. The paths are as for `find_files`.
/// Throws Error for a bad file or option, and for files whose columns differ.
[[nodiscard]] std::shared_ptr<Table> table_files(const std::vector<std::filesystem::path>& files,
                                                 const TableOptions& options = {});
/// So that two names in braces are never taken for the ends of one.
[[nodiscard]] inline std::shared_ptr<Table> table_files(
    std::initializer_list<std::filesystem::path> files, const TableOptions& options = {}) {
  return table_files(std::vector(files), options);
}

}  // namespace hodcart
