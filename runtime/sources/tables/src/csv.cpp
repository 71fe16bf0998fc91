#include <arrow/util/utf8.h>

#include "csv_cells.hpp"
#include "csv_rows.hpp"
#include "text_file.hpp"

namespace hodcart::detail {
namespace {

class CsvFile final : public TextFile {
 public:
  CsvFile(const File& file, const TableOptions& options)
      : TextFile(file),
        decimal_point_(options.decimal_point),
        keeps_empty_rows_(options.keep_empty_rows.value_or(false)) {
    if (decimal_point_ != '.' && decimal_point_ != ',') fail("decimal_point is '.' or ','");
    const Span rows = read_header(options);
    std::vector<CellCensus> censuses(columns.size());
    CsvDoubts doubts;
    for (Span span = rows; span.begin < file.size();) span = survey(span, censuses, doubts);
    settle_quotes(doubts, options);

    std::vector<Column> kept;
    bool is_empty_row_impossible = false;
    const NameIndex as_text(options.text);
    const NameIndex with_classes(std::views::keys(options.classes));
    for (std::size_t i = 0; i < columns.size(); ++i) {
      Column& column = columns[i];
      if (header_.names[column.source].empty() && censuses[i].is_empty()) continue;
      const bool has_classes = with_classes.find(column.name).has_value();
      if (as_text.find(column.name) || has_classes) {
        column.type = {ColumnType::Kind::text, at::kByte};
      } else {
        column.type = censuses[i].type(column.name, decimal_point_);
        column.numbers = censuses[i].numbers();
      }
      const bool needs_value = has_classes || column.type.kind == ColumnType::Kind::numbers;
      if (needs_value && !censuses[i].has_nulls() && !has_value_for_null(options, column.name)) {
        is_empty_row_impossible = true;
      }
      kept.push_back(std::move(column));
    }
    columns = std::move(kept);
    if (!options.keep_empty_rows) settle_empty_rows(doubts, is_empty_row_impossible, options);
    const bool has_text = std::ranges::any_of(
        columns, [](const Column& column) { return column.type.kind == ColumnType::Kind::text; });
    for (Part& part : parts) part.varying_bytes *= has_text ? 1 : 0;
  }

  void read(std::size_t part, BatchSink take) const override {
    const std::string text = text_of(spans_[part]);
    const CsvRows rows = rows_in(text, part);
    arrow::FieldVector fields;
    arrow::ArrayVector arrays;
    for (const Column& column : columns) {
      arrays.push_back(array_of(rows.cells(column.source), column.type, decimal_point_));
      fields.push_back(arrow::field(column.path.front(), arrays.back()->type()));
    }
    take(*arrow::RecordBatch::Make(arrow::schema(fields), rows.size(), arrays));
  }

  [[nodiscard]] std::string place_of(std::size_t part, std::int64_t row) const override {
    return concat("line ", rows_in(text_of(spans_[part]), part).line_of(row));
  }

 private:
  [[nodiscard]] CsvRows rows_in(std::string_view text, std::size_t part) const {
    CsvDoubts settled{.needs_quoting = true};
    return {text, true, spans_[part].line, header_, keeps_empty_rows_, settled};
  }

  // Files with tabs, and lists of one column, are as often written with no quoting at all.
  void settle_quotes(const CsvDoubts& doubts, const TableOptions& options) const {
    if (doubts.quote_after_backslash != 0 && !options.escape) {
      fail("line ", doubts.quote_after_backslash, " has a backslash before a quote",
           R"(; set escape = '\\' if that marks the quote as text, and '\0' if it is text itself)");
    }
    const bool is_list = header_.names.size() == 1 && source.path().extension() != ".csv";
    const char delimiter = header_.dialect.delimiter;
    const bool is_often_plain = is_list || (delimiter != ',' && delimiter != ';');
    if (options.quote || !is_often_plain || doubts.needs_quoting) return;
    constexpr std::string_view way_out =
        R"(; set quote = '\0' if the file has no quoting, and '"' if it has)";
    if (doubts.rows_in_quotes != 0) {
      fail("line ", doubts.rows_in_quotes,
           " opens a quote around lines that would each be a whole row without it", way_out);
    }
    if (doubts.quoted_cell != 0 && doubts.plain_quote != 0) {
      fail("line ", doubts.quoted_cell, " has a cell in quotes, but line ", doubts.plain_quote,
           " has a quote as plain text", way_out);
    }
  }

  // A spreadsheet's empty row, and a row whose values are all missing, are the same bytes.
  void settle_empty_rows(const CsvDoubts& doubts, bool is_impossible,
                         const TableOptions& options) const {
    if (doubts.empty_row == 0 || columns.empty()) return;
    const bool may_be_example =
        header_.names.size() > 1
            ? !is_impossible
            : doubts.has_row_after_empty || has_value_for_null(options, columns.front().name);
    if (!may_be_example) return;
    fail("line ", doubts.empty_row,
         " is empty, and may be a row whose values are all missing; set keep_empty_rows to true if "
         "it is, and to false to pass over such lines");
  }

  static void expect_utf8(std::string_view text, std::int64_t line) {
    arrow::util::InitializeUTF8();
    if (arrow::util::ValidateUTF8(text)) return;
    for (std::size_t end = 0; arrow::util::ValidateUTF8(text.substr(0, end = text.find('\n')));
         ++line) {
      text.remove_prefix(end + 1);
    }
    fail_damaged("line ", line, " is not UTF-8; save the file as that");
  }

  Span read_header(const TableOptions& options) {
    const std::int64_t begin = start_of_text();
    const std::string start = text_at(begin, 16 * part_bytes);
    header_ = find_header(start, begin + std::ssize(start) == source.size(), options);
    const std::string_view above = std::string_view(start).substr(0, header_.end);
    expect_utf8(above, 1);
    const std::vector<std::string>& names = header_.names;
    std::vector<Column> all;
    all.reserve(names.size());
    for (int i = 0; i < std::ssize(names); ++i) {
      all.push_back({.name = names[i].empty() ? concat("column ", i + 1) : names[i], .source = i});
    }
    columns = chosen_columns(std::move(all), options);
    for (Column& column : columns) column.path = {column.name};
    return {begin + std::ssize(above), 0, 1 + line_ends_in(above)};
  }

  /// Adds the part that starts there, and gives the start of the next.
  Span survey(Span span, std::vector<CellCensus>& censuses, CsvDoubts& doubts) {
    for (std::int64_t bytes = part_bytes; bytes <= longest_row; bytes *= 2) {
      const std::string text = text_at(span.begin, bytes);
      const bool is_last = span.begin + bytes >= source.size();
      const CsvRows rows(text, is_last, span.line, header_, keeps_empty_rows_, doubts);
      if (rows.used_bytes() == 0) continue;
      expect_utf8(std::string_view(text).substr(0, rows.used_bytes()), span.line);
      for (std::size_t i = 0; i < columns.size(); ++i) {
        const std::vector<std::string_view> cells = rows.cells(columns[i].source);
        for (std::int64_t row = 0; row < rows.size(); ++row) {
          censuses[i].add(cells[row], rows.line_of(row), decimal_point_);
        }
      }
      span.end = span.begin + rows.used_bytes();
      spans_.push_back(span);
      parts.push_back({rows.size(), rows.used_bytes()});
      return {span.end, 0, rows.next_line()};
    }
    fail_unsupported("the row on line ", span.line,
                     " is longer than 1 GiB, or opens a quote that is never closed");
  }

  char decimal_point_;
  bool keeps_empty_rows_;
  CsvHeader header_;
};

}  // namespace

std::unique_ptr<TableFile> open_csv(const File& file, const TableOptions& options) {
  return std::make_unique<CsvFile>(file, options);
}

}  // namespace hodcart::detail
