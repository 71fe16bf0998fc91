#include "csv_part.hpp"

#include "cell_parser.hpp"

namespace hodcart::detail {
namespace {

void note_first(std::int64_t& first, std::int64_t line) {
  if (first == 0) first = line;
}

/// Whether each line has as many delimiters as a row, inside quotes or not.
bool is_rows_without_quoting(const CsvRecord& record, char delimiter, std::size_t width) {
  const std::string_view text = record.text;
  const bool is_one_line = record.last_line == record.line;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end =
        is_one_line ? text.size() : std::min(text.find_first_of("\r\n", start), text.size());
    const std::int64_t delimiters = count_of(delimiter, text.substr(start, end - start));
    if (end > start && std::cmp_not_equal(delimiters + 1, width)) return false;
    start = end + 1;
  }
  return true;
}

void note_quotes(const CsvRecord& record, const CsvDialect& dialect, CsvDoubts& doubts) {
  if (record.has_plain_quote) {
    note_first(doubts.plain_quote, record.line);
    if (record.text.find(std::string{'\\', dialect.quote}) != std::string_view::npos) {
      note_first(doubts.quote_after_backslash, record.line);
    }
  }
  if (!record.has_quoted_cell) return;
  note_first(doubts.quoted_cell, record.line);
  if (doubts.needs_quoting) return;
  doubts.needs_quoting = !is_rows_without_quoting(record, dialect.delimiter, record.width);
  if (record.last_line > record.line) note_first(doubts.rows_in_quotes, record.line);
}

/// Why a record has another width than the header. Throws Error unless it is surely one row.
std::string fault_of_width(const CsvRecord& record, const CsvHeader& header) {
  const CsvDialect& dialect = header.dialect;
  const std::size_t width = header.names.size();
  if (record.has_quoted_cell && is_rows_without_quoting(record, dialect.delimiter, width)) {
    fail_damaged("line ", record.line, " has a quote that hides some of its delimiters",
                 R"(; if the file has no quoting, set quote = '\0')");
  }
  const auto has_escaped = [&](char letter) {
    return record.text.find(std::string{'\\', letter}) != std::string_view::npos;
  };
  const bool may_need_escape =
      dialect.escape == '\0' &&
      (has_escaped(dialect.delimiter) || has_escaped(dialect.quote) || record.text.ends_with('\\'));
  std::string why = concat(
      "has ", record.width, " cells, but the header has ", width,
      may_need_escape ? R"(; if a backslash marks the next character as text, set escape = '\\')"
                      : "",
      "; mend the line, or set `delimiter`. If the header lacks a name, give all the `names`, with "
      "header_line to pass over it");
  if (may_need_escape || record.last_line > record.line)
    fail_damaged("line ", record.line, ' ', why);
  return why;
}

}  // namespace

void CsvDoubts::merge(const CsvDoubts& later, bool has_rows) {
  has_row_after_empty =
      has_row_after_empty || later.has_row_after_empty || (empty_row != 0 && has_rows);
  needs_quoting = needs_quoting || later.needs_quoting;
  note_first(quoted_cell, later.quoted_cell);
  note_first(plain_quote, later.plain_quote);
  note_first(quote_after_backslash, later.quote_after_backslash);
  note_first(rows_in_quotes, later.rows_in_quotes);
  note_first(empty_row, later.empty_row);
}

class CsvPart::Reader final : public ColumnReader {
 public:
  Reader(const CsvPart& part, const Column& column, CellCensus* census)
      : part_(part),
        column_index_(column.column_index),
        parser_(part.format_, column.type, part.shape_.is_type_given[column.column_index], census) {
  }

  [[nodiscard]] std::int64_t expected_size() const override {
    std::size_t bytes = 0;
    for (std::size_t i = column_index_; i < part_.cells_.size(); i += part_.width_)
      bytes += part_.cells_[i].size();
    return static_cast<std::int64_t>(bytes);
  }

  const ColumnValues& next(std::int64_t count) override {
    values_.reset(0);
    values_.rows = count;
    const auto width = static_cast<std::int64_t>(part_.width_);
    const auto line_of = [&](std::int64_t cell) { return part_.line_of(done_ + cell); };
    parser_.parse({&part_.cells_[done_ * width + column_index_], width, count, nullptr, line_of},
                  values_);
    done_ += count;
    return values_;
  }

 private:
  const CsvPart& part_;
  int column_index_;
  CellParser parser_;
  std::int64_t done_ = 0;
  ColumnValues values_;
};

CsvPart::CsvPart(SpanText text, std::int64_t line, const CsvShape& shape, const CellFormat& format,
                 bool is_surveyed)
    : TextPart(std::move(text)),
      doubts{.needs_quoting = !is_surveyed},
      censuses(is_surveyed ? shape.header.names.size() : 0),
      shape_(shape),
      format_(format),
      width_(shape.header.names.size()),
      scanner_(text_.view(), shape.header.dialect, /*is_final=*/true, line) {
  constexpr std::int64_t sampled_rows = 16;
  for (CsvRecord record; scanner_.next(record, cells_);) {
    if (record.fault != CsvRecord::Fault::none) refuse_quotes(record, shape.header.dialect);
    add_row(record);
    if (rows != sampled_rows) continue;
    const std::size_t rounds = text_.view().size() / scanner_.offset() + 1;
    cells_.reserve(cells_.size() * (rounds + rounds / 8));
  }
  if (!is_utf8(text_.view())) check_encoding();
}

void CsvPart::add_row(CsvRecord& record) {
  // The last is the mark with which DOS ends a file.
  const auto is_blank = [](std::string_view cell) { return bare(cell).empty() || cell == "\x1a"; };
  const std::size_t first = cells_.size() - record.width;
  const std::span<const std::string_view> own = std::span(cells_).subspan(first);
  if (record.width == shape_.header.row_width &&
      std::ranges::all_of(own.subspan(width_), is_blank)) {
    record.width = width_;
  }
  const bool fits = record.width == width_;
  const bool is_empty = std::ranges::all_of(own, is_blank) && !(fits && record.has_quoted_cell);
  if (is_empty && !(fits && shape_.keeps_empty_rows)) {
    if (fits) note_first(doubts.empty_row, record.line);
    // In a single column, spaces are more likely a value than the end of the file.
    if (fits && width_ == 1 && record.text.starts_with(' ')) doubts.has_row_after_empty = true;
    cells_.resize(first);
    return;
  }
  lines_.push_back(record.line);
  if (fits) {
    note_quotes(record, shape_.header.dialect, doubts);
  } else {
    blame(rows, fault_of_width(record, shape_.header));
    cells_.resize(first);
    // Each bad row takes the cells of a whole one, however short it is.
    constexpr std::size_t most_cells = 1 << 22;
    if (bad_rows.count * width_ > most_cells) fail_damaged(bad_rows.first);
  }
  if (doubts.empty_row != 0) doubts.has_row_after_empty = true;
  cells_.resize(first + width_);
  ++rows;
}

void CsvPart::check_encoding() {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (const int column_index : shape_.wanted) {
      std::string_view& cell = cells_[row * width_ + column_index];
      if (is_utf8(cell)) continue;
      blame_encoding(row);
      cell = {};
    }
  }
}

std::unique_ptr<ColumnReader> CsvPart::reader_of(const Column& column) {
  CellCensus* census = nullptr;
  if (!censuses.empty() && !censuses[column.column_index]) {
    censuses[column.column_index] = std::make_unique<CellCensus>();
    census = censuses[column.column_index].get();
  }
  return std::make_unique<Reader>(*this, column, census);
}

void CsvPart::finish_census(std::span<const Column> likely) {
  for (const Column& column : likely) {
    if (column.origin == Column::Origin::file && !censuses[column.column_index]) drain(column);
  }
  for (const int column_index : shape_.wanted) {
    if (!censuses[column_index])
      drain({.type = {ColumnType::Kind::text}, .column_index = column_index});
  }
}

}  // namespace hodcart::detail
