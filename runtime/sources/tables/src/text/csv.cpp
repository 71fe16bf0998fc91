#include "csv_part.hpp"
#include "formats.hpp"

namespace hodcart::detail {
namespace {

/// Enough of a file's start for its titles, its header and a sample of rows.
struct CsvStart {
  CsvStart(const Text& whole, const TableOptions& options) {
    constexpr std::int64_t most_bytes = 16 << 20;
    const std::int64_t enough_lines = 400 + options.header_line.value_or(0);
    const std::int64_t begin = start_of(whole);
    for (std::int64_t bytes = 64 << 10;; bytes *= 4) {
      text = whole.read(begin, bytes);
      is_whole_file = begin + bytes >= whole.size();
      if (is_whole_file || bytes >= most_bytes || line_ends_in(text) >= enough_lines) return;
    }
  }

  std::string text;
  bool is_whole_file = false;
};

/// The names that the header should have.
std::vector<std::string> names_to_find(const FileRequest& opening) {
  std::vector<std::string> names = opening.request.wanted();
  for (const Column& partition : opening.partitions) std::erase(names, partition.name);
  return names;
}

class CsvFile final : public TextFile {
 public:
  CsvFile(const FileRequest& opening, Text text, bool is_named_csv)
      : TextFile(opening, std::move(text), CellFormat(opening.request.options)),
        is_named_csv_(is_named_csv) {
    const TableOptions& options = request_.options;
    const CsvStart start(text_, options);
    if (start.is_whole_file && trimmed(start.text).empty()) {
      next_.begin = text_.size();
      return;
    }
    shape_.header =
        find_header({start.text, start.is_whole_file, options, format_, names_to_find(opening)});
    shape_.keeps_empty_rows = options.keep_empty_rows.value_or(false);
    const std::string_view above = std::string_view(start.text).substr(0, shape_.header.end);
    next_ = {next_.begin + std::ssize(above), 0, 1 + line_ends_in(above)};
    choose_named_columns();
  }

  [[nodiscard]] std::unique_ptr<TextPart> parse(SpanText text, const TextSpan& span,
                                                bool is_surveyed) const override {
    return std::make_unique<CsvPart>(std::move(text), span.line, shape_, format_, is_surveyed);
  }

  [[nodiscard]] std::vector<SurveyedColumn> found() override {
    censuses_.resize(columns.size());
    has_nulls_.clear();
    std::vector<SurveyedColumn> surveyed;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (shape_.header.names[columns[i].column_index].empty() && censuses_[i].is_empty()) continue;
      surveyed.push_back({columns[i], censuses_[i]});
      has_nulls_.push_back(censuses_[i].has_nulls());
    }
    return surveyed;
  }

  void settle(std::vector<Column> typed) override {
    TextFile::settle(std::move(typed));
    settle_quotes();
    if (!request_.options.keep_empty_rows) settle_empty_rows();
  }

 private:
  void choose_named_columns() {
    const std::vector<std::string>& names = shape_.header.names;
    std::vector<Column> all;
    all.reserve(names.size());
    for (int i = 0; i < std::ssize(names); ++i) {
      all.push_back(
          {.name = names[i].empty() ? concat("column ", i + 1) : names[i], .column_index = i});
    }
    choose_columns(std::move(all), request_);
    shape_.is_type_given.resize(names.size());
    for (Column& column : columns) {
      if (!is_utf8(column.name)) fail_damaged("its header is not UTF-8; save the file as that");
      column.path = {column.name};
      shape_.wanted.push_back(column.column_index);
      shape_.is_type_given[column.column_index] = request_.use_of(column.name).is_read_as_text();
    }
  }

  [[nodiscard]] std::size_t whole_rows_in(std::string_view text) const override {
    return whole_records_in(text, shape_.header.dialect);
  }

  void take_census(TextPart& part) override {
    const auto& own = static_cast<const CsvPart&>(part);
    doubts_.merge(own.doubts, own.rows > 0);
    censuses_.resize(columns.size());
    for (std::size_t i = 0; i < columns.size(); ++i)
      censuses_[i].merge(*own.censuses[columns[i].column_index]);
  }
  void forget_census() override { censuses_ = std::vector<CellCensus>(); }

  // Files with tabs, and lists of one column, are as often written with no quoting at all.
  void settle_quotes() const {
    const TableOptions& options = request_.options;
    const CsvHeader& header = shape_.header;
    if (doubts_.quote_after_backslash != 0 && !options.escape) {
      fail("line ", doubts_.quote_after_backslash, " has a backslash before a quote",
           R"(; set escape = '\\' if that marks the quote as text, and '\0' if it is text itself)");
    }
    const bool is_list = header.names.size() == 1 && !is_named_csv_;
    const char delimiter = header.dialect.delimiter;
    const bool is_often_plain = is_list || (delimiter != ',' && delimiter != ';');
    if (options.quote || !is_often_plain || doubts_.needs_quoting) return;
    constexpr std::string_view way_out =
        R"(; set quote = '\0' if the file has no quoting, and '"' if it has)";
    if (doubts_.rows_in_quotes != 0) {
      fail("line ", doubts_.rows_in_quotes,
           " opens a quote around lines that would each be a whole row without it", way_out);
    }
    if (doubts_.quoted_cell != 0 && doubts_.plain_quote != 0) {
      fail("line ", doubts_.quoted_cell, " has a cell in quotes, but line ", doubts_.plain_quote,
           " has a quote as plain text", way_out);
    }
  }

  // A spreadsheet's empty row, and a row whose values are all missing, are the same bytes.
  void settle_empty_rows() const {
    if (doubts_.empty_row == 0 || columns.empty()) return;
    bool is_impossible = false;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const ColumnUse use = request_.use_of(columns[i].name);
      const bool needs_value = use.has_classes || columns[i].type.kind == ColumnType::Kind::numbers;
      is_impossible = is_impossible || (needs_value && !has_nulls_[i] && !use.fills_nulls);
    }
    const bool may_be_example =
        shape_.header.names.size() > 1
            ? !is_impossible
            : doubts_.has_row_after_empty || request_.use_of(columns.front().name).fills_nulls;
    if (!may_be_example) return;
    fail("line ", doubts_.empty_row,
         " is empty, and may be a row whose values are all missing; set keep_empty_rows to true if "
         "it is, and to false to pass over such lines");
  }

  bool is_named_csv_;
  CsvShape shape_;
  CsvDoubts doubts_;
  std::vector<CellCensus> censuses_;  // By column.
  std::vector<bool> has_nulls_;       // For those that `found` gave.
};

}  // namespace

std::unique_ptr<TableFile> open_csv(const FileRequest& opening, Text text, bool is_named_csv) {
  return std::make_unique<CsvFile>(opening, std::move(text), is_named_csv);
}

bool is_plain_text(const FileRequest& opening, const Text& text) {
  const TableOptions& options = opening.request.options;
  if (options.delimiter || options.header_line || !options.names.empty() || options.quote ||
      options.escape) {
    return false;
  }
  std::vector<std::string> names = names_to_find(opening);
  if (names.size() > 1 || (names.size() == 1 && column_key(names.front()) != "text")) return false;
  const CsvStart start(text, options);
  const CellFormat format(options);
  return !looks_like_table({start.text, start.is_whole_file, options, format, std::move(names)});
}

}  // namespace hodcart::detail
