#pragma once

// A format is a TableFile, which knows its columns and parts, and a reader of ColumnValues.

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/file_system.hpp>
#include <hodcart/detail/remote.hpp>

#include "arrow_status.hpp"
#include "column_values.hpp"
#include "table_request.hpp"

namespace hodcart::detail {

class Unpacker;

/// An opened file of any format. Its errors lack the path. Any thread may read it.
class TableFile {
 public:
  struct Part {
    std::int64_t rows = 0;
    std::int64_t varying_bytes = 0;  // An estimate for its text and lists, once decoded.
  };

  explicit TableFile(File file) : source(std::move(file)) {}
  virtual ~TableFile() = default;

  [[nodiscard]] virtual std::unique_ptr<PartReader> read(std::size_t part) const = 0;
  /// Says which bytes `read` will need, where the format has them apart from the others.
  virtual void fetch_ahead(std::size_t /*part*/, Fetching& /*fetching*/) const {}
  /// "row 7" or "line 9".
  [[nodiscard]] virtual std::string location_of(std::size_t part, std::int64_t row) const;
  /// Whether a column that it lacks is simply null, as a missing key of JSON is.
  [[nodiscard]] virtual bool may_lack_columns() const { return false; }
  [[nodiscard]] bool has_rows() const { return std::ranges::any_of(parts, &Part::rows); }

  const File source;
  /// Those that are wanted. Once the files are united, they are in the table's order.
  std::vector<Column> columns;
  std::string all_names;  // For an error that says which columns there are.
  std::vector<Part> parts;

 protected:
  void choose_columns(std::vector<Column> all, const TableRequest& request) {
    all_names = listed_names(all);
    columns = request.chosen_of(std::move(all));
  }
};

/// What opening one file of a table takes.
struct FileRequest {
  const File& file;
  /// It outlives the file.
  const TableRequest& request;
  /// The wanted columns that its folders give.
  std::span<const Column> partitions;
  Unpacker& unpacker;
};

/// The format is read from the content, and for text from the name too.
std::unique_ptr<TableFile> open_table_file(const FileRequest& opening);

/// Gives the path to what a reader throws. Arrow's Parquet also throws exceptions of its own.
template <class Read>
auto in_file(const File& file, Read read) {
  return naming_file(file, [&] {
    try {
      return read();
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      // Parquet puts what an allocation threw into its own exception, as text.
      const std::string_view cause = error.what();
      if (cause.find("Out of memory") != std::string_view::npos) refuse_allocation(cause);
      if (kind_of(std::current_exception()) == ErrorKind::system) throw;
      fail_damaged(printable(cause.substr(0, 300)));
    }
  });
}

}  // namespace hodcart::detail
