#pragma once

#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/result.h>
#include <c10/util/FunctionRef.h>

#include <hodcart/detail/file_system.hpp>

#include "column.hpp"

namespace hodcart::detail {

using BatchSink = c10::function_ref<void(const arrow::RecordBatch&)>;

/// An opened file of any format. Its errors lack the path. Any thread may read it.
class TableFile {
 public:
  struct Part {
    std::int64_t rows = 0;
    std::int64_t varying_bytes = 0;  // An estimate for its text and lists, once decoded.
  };

  explicit TableFile(const File& file) : source(file) {}
  virtual ~TableFile() = default;

  /// Gives `take` the rows of a part, in order, with at least `columns`.
  virtual void read(std::size_t part, BatchSink take) const = 0;
  /// "row 7" or "line 9".
  [[nodiscard]] virtual std::string place_of(std::size_t part, std::int64_t row) const;

  const File source;
  /// Those that are wanted, by `column_key`, and in the file's order if all are.
  std::vector<Column> columns;
  std::vector<Part> parts;
  /// Whether the types were found from the values, so that other files may widen them.
  bool are_types_inferred = false;
};

/// The format is read from the content, and for text from the name too.
std::unique_ptr<TableFile> open_table_file(const File& file, const TableOptions& options);

std::unique_ptr<TableFile> open_parquet(const File& file, const TableOptions& options);
std::unique_ptr<TableFile> open_arrow_file(const File& file, const TableOptions& options);
std::unique_ptr<TableFile> open_arrow_stream(const File& file, const TableOptions& options);
std::unique_ptr<TableFile> open_csv(const File& file, const TableOptions& options);
std::unique_ptr<TableFile> open_json_lines(const File& file, const TableOptions& options);

/// The file as Arrow reads it.
std::shared_ptr<arrow::io::RandomAccessFile> arrow_input(const File& file);

/// Throws Error with Arrow's message, or std::bad_alloc.
void expect_ok(const arrow::Status& status);
template <class T>
T value_of(arrow::Result<T> result) {
  expect_ok(result.status());
  return std::move(result).ValueUnsafe();
}

}  // namespace hodcart::detail
