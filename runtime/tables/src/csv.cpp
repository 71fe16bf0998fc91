#include <arrow/csv/parser.h>
#include <arrow/util/utf8.h>

#include "csv_cells.hpp"
#include "csv_header.hpp"
#include "text_file.hpp"

namespace hodcart::detail {
namespace {

/// The rows at the start of some text, without those that are blank.
class CsvRows {
 public:
  /// Throws Error, with the line, for a row of another width.
  CsvRows(std::string_view text, bool is_final, std::int64_t line, char delimiter, int width)
      : text_(text),
        is_final_(is_final),
        line_(line),
        dialect_(lenient(delimiter)),
        width_(width),
        parser_(dialect_, width, 0, std::numeric_limits<std::int32_t>::max()) {
    const arrow::Status status = parse(parser_, used_);
    if (misfit_) {
      fail("line ", line_at(misfit_->text.data() - text.data()), " has ", misfit_->actual_columns,
           " cells, but the header has ", width,
           "; mend the line, or set `delimiter` or header_line");
    }
    expect_ok(status);
    is_blank_.assign(parser_.num_rows(), true);
    for (int i = 0; i < width && std::ranges::count(is_blank_, true) > 0; ++i) {
      visit(i, [&](std::int64_t row, std::string_view cell) {
        if (is_blank_[row] && !bare(cell).empty()) is_blank_[row] = false;
      });
    }
  }

  [[nodiscard]] std::int64_t used_bytes() const { return used_; }
  [[nodiscard]] std::int64_t size() const { return std::ranges::count(is_blank_, false); }

  [[nodiscard]] std::vector<std::string_view> cells(int column) const {
    std::vector<std::string_view> cells;
    cells.reserve(is_blank_.size());
    visit(column, [&](std::int64_t row, std::string_view cell) {
      if (!is_blank_[row]) cells.push_back(cell);
    });
    return cells;
  }

  /// The line on which a row starts. It parses the text again.
  [[nodiscard]] std::int64_t line_of(std::int64_t row) const {
    std::int32_t before = 0;
    for (; is_blank_[before] || row > 0; ++before) row -= is_blank_[before] ? 0 : 1;
    std::uint32_t start = 0;
    if (before > 0) {
      arrow::csv::BlockParser parser(dialect_, width_, 0, before);
      expect_ok(parse(parser, start));
    }
    return line_at(text_.find_first_not_of(std::string(" \t\r\n") + dialect_.delimiter, start));
  }

 private:
  arrow::csv::ParseOptions lenient(char delimiter) {
    arrow::csv::ParseOptions dialect = csv_dialect(delimiter);
    dialect.invalid_row_handler = [this, delimiter](const arrow::csv::InvalidRow& row) {
      const auto is_filler = [&](char letter) {
        return letter == delimiter || letter == ' ' || letter == '\t' || letter == '\x1a';
      };
      if (std::ranges::all_of(row.text, is_filler)) return arrow::csv::InvalidRowResult::Skip;
      misfit_.emplace(row);
      return arrow::csv::InvalidRowResult::Error;
    };
    return dialect;
  }

  arrow::Status parse(arrow::csv::BlockParser& parser, std::uint32_t& used) const {
    return is_final_ ? parser.ParseFinal(text_, &used) : parser.Parse(text_, &used);
  }

  template <class Take>
  void visit(int column, Take take) const {
    std::int64_t row = 0;
    expect_ok(parser_.VisitColumn(
        column, [&](const std::uint8_t* bytes, std::uint32_t size, bool /*quoted*/) {
          take(row++, std::string_view(reinterpret_cast<const char*>(bytes), size));
          return arrow::Status::OK();
        }));
  }

  [[nodiscard]] std::int64_t line_at(std::size_t offset) const {
    return line_ + line_ends_in(text_.substr(0, offset));
  }

  std::string_view text_;
  bool is_final_;
  std::int64_t line_;
  std::optional<arrow::csv::InvalidRow> misfit_;
  arrow::csv::ParseOptions dialect_;
  int width_;
  arrow::csv::BlockParser parser_;
  std::uint32_t used_ = 0;
  std::vector<char> is_blank_;
};

class CsvFile final : public TextFile {
 public:
  CsvFile(const SourceFile& file, const TableOptions& options)
      : TextFile(file), decimal_point_(options.decimal_point) {
    if (decimal_point_ != '.' && decimal_point_ != ',') fail("decimal_point is '.' or ','");
    const Span rows = read_header(options);
    std::vector<CellCensus> censuses(columns.size());
    for (Span span = rows; span.begin < file.size();) span = survey(span, censuses);

    std::vector<Column> kept;
    const NameIndex as_text(options.text);
    for (std::size_t i = 0; i < columns.size(); ++i) {
      Column& column = columns[i];
      if (names_[column.source].empty() && censuses[i].is_empty()) continue;
      const bool is_text = as_text.find(column.name) || options.classes.contains(column.name);
      column.type = is_text ? ColumnType{ColumnType::Kind::text, at::kByte}
                            : censuses[i].type(column.name, decimal_point_);
      kept.push_back(std::move(column));
    }
    columns = std::move(kept);
    const bool has_text = std::ranges::any_of(
        columns, [](const Column& column) { return column.type.kind == ColumnType::Kind::text; });
    for (Part& part : parts) part.varying_bytes *= has_text ? 1 : 0;
  }

  void read(std::size_t part, BatchSink take) const override {
    const std::string text = text_of(spans_[part]);
    const CsvRows rows(text, true, spans_[part].line, delimiter_, std::ssize(names_));
    arrow::FieldVector fields;
    arrow::ArrayVector arrays;
    for (const Column& column : columns) {
      arrays.push_back(array_of(cells_of(rows, column), column.type, decimal_point_));
      fields.push_back(arrow::field(column.path.front(), arrays.back()->type()));
    }
    take(*arrow::RecordBatch::Make(arrow::schema(fields), rows.size(), arrays));
  }

  [[nodiscard]] std::string place_of(std::size_t part, std::int64_t row) const override {
    const std::string text = text_of(spans_[part]);
    return concat(
        "line ",
        CsvRows(text, true, spans_[part].line, delimiter_, std::ssize(names_)).line_of(row));
  }

 private:
  static void expect_utf8(std::string_view text, std::int64_t line) {
    arrow::util::InitializeUTF8();
    if (arrow::util::ValidateUTF8(text)) return;
    for (std::size_t end = 0; arrow::util::ValidateUTF8(text.substr(0, end = text.find('\n')));
         ++line) {
      text.remove_prefix(end + 1);
    }
    fail("line ", line, " is not UTF-8; save the file as that");
  }

  // After a space, Arrow takes quotes for text.
  [[nodiscard]] std::vector<std::string_view> cells_of(const CsvRows& rows,
                                                       const Column& column) const {
    std::vector<std::string_view> cells = rows.cells(column.source);
    if (!has_spaces_ || column.source == 0) return cells;
    for (std::string_view& cell : cells) {
      if (!cell.starts_with(' ')) continue;
      cell = bare(cell);
      if (cell.size() > 1 && cell.starts_with('"') && cell.ends_with('"'))
        cell = cell.substr(1, cell.size() - 2);
    }
    return cells;
  }

  Span read_header(const TableOptions& options) {
    const std::int64_t begin = start_of_text();
    const std::string start = text_at(begin, 16 * part_bytes);
    CsvHeader header = find_header(start, begin + std::ssize(start) == source.size(), options);
    const std::string_view above = std::string_view(start).substr(0, header.end);
    expect_utf8(above, 1);
    delimiter_ = header.delimiter;
    has_spaces_ = header.has_spaces;
    names_ = std::move(header.names);
    std::vector<Column> all;
    all.reserve(names_.size());
    for (int i = 0; i < std::ssize(names_); ++i) {
      all.push_back(
          {.name = names_[i].empty() ? concat("column ", i + 1) : names_[i], .source = i});
    }
    columns = chosen_columns(std::move(all), options);
    for (Column& column : columns) column.path = {column.name};
    return {begin + std::ssize(above), 0, 1 + line_ends_in(above)};
  }

  /// Adds the part that starts there, and gives the start of the next.
  Span survey(Span span, std::vector<CellCensus>& censuses) {
    for (std::int64_t bytes = part_bytes; bytes <= longest_row; bytes *= 2) {
      std::string text = text_at(span.begin, bytes);
      const bool is_last = span.begin + bytes >= source.size();
      if (!is_last && text.ends_with('\r')) text.pop_back();
      // Arrow ends a quote that is still open with the file, and so hides the rows that it
      // swallowed.
      if (is_last) text += '\n';
      const CsvRows rows(text, false, span.line, delimiter_, std::ssize(names_));
      const std::string_view used = std::string_view(text).substr(0, rows.used_bytes());
      if (is_last && used.size() < text.size()) {
        fail("line ", span.line + line_ends_in(used), " opens a quote that is never closed");
      }
      if (used.empty()) continue;
      expect_utf8(used, span.line);
      count_cells(rows, censuses);
      span.end = std::min(span.begin + rows.used_bytes(), source.size());
      spans_.push_back(span);
      parts.push_back({rows.size(), rows.used_bytes()});
      return {span.end, 0, span.line + line_ends_in(used)};
    }
    fail("the row on line ", span.line,
         " is longer than 1 GiB, or opens a quote that is never closed");
  }

  void count_cells(const CsvRows& rows, std::vector<CellCensus>& censuses) const {
    std::map<std::int64_t, std::int64_t> lines;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const std::vector<std::string_view> cells = cells_of(rows, columns[i]);
      for (std::int64_t row = 0; row < std::ssize(cells); ++row) {
        const CellKind kind = kind_of(cells[row], decimal_point_);
        if (!censuses[i].add(kind, cells[row]) || kind == CellKind::null) continue;
        const auto [line, is_new] = lines.try_emplace(row);
        if (is_new) line->second = rows.line_of(row);
        censuses[i].set_line(kind, line->second);
      }
    }
  }

  char decimal_point_;
  char delimiter_ = ',';
  bool has_spaces_ = false;
  std::vector<std::string> names_;
};

}  // namespace

std::unique_ptr<TableFile> open_csv(const SourceFile& file, const TableOptions& options) {
  return std::make_unique<CsvFile>(file, options);
}

}  // namespace hodcart::detail
