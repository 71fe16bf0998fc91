#include "csv_rows.hpp"

#include <hodcart/detail/text.hpp>

namespace hodcart::detail {
namespace {

void note_first(std::int64_t& first, std::int64_t line) {
  if (first == 0) first = line;
}

/// Whether each line has as many delimiters as a row, inside quotes or not.
bool is_rows_without_quoting(std::string_view text, char delimiter, std::size_t width) {
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    const auto delimiters = std::ranges::count(text.substr(start, end - start), delimiter);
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
  doubts.needs_quoting = !is_rows_without_quoting(record.text, dialect.delimiter, record.width);
  if (record.last_line > record.line) note_first(doubts.rows_in_quotes, record.line);
}

[[noreturn]] void refuse_width(const CsvRecord& record, const CsvHeader& header) {
  const std::size_t width = header.names.size();
  if (record.has_quoted_cell &&
      is_rows_without_quoting(record.text, header.dialect.delimiter, width)) {
    fail_damaged("line ", record.line, " has a quote that hides some of its delimiters",
                 R"(; if the file has no quoting, set quote = '\0')");
  }
  const bool has_backslash = record.text.find('\\') != std::string_view::npos;
  fail_damaged(
      "line ", record.line, " has ", record.width, " cells, but the header has ", width,
      has_backslash && header.dialect.escape == '\0'
          ? R"(; if a backslash marks the next character as text, set escape = '\\')"
          : "",
      "; mend the line, or set `delimiter`. If the header lacks a name, give all the `names`, with "
      "header_line to pass over it");
}

}  // namespace

CsvRows::CsvRows(std::string_view text, bool is_final, std::int64_t line, const CsvHeader& header,
                 bool keeps_empty_rows, CsvDoubts& doubts)
    : scanner_(text, header.dialect, is_final, line), width_(header.names.size()) {
  // The last is the mark with which DOS ends a file.
  const auto is_blank = [](std::string_view cell) { return bare(cell).empty() || cell == "\x1a"; };
  for (CsvRecord record; scanner_.next(record, cells_);) {
    if (record.fault != CsvRecord::Fault::none) refuse_quotes(record, header.dialect);
    const std::size_t first = cells_.size() - record.width;
    const std::span<const std::string_view> own = std::span(cells_).subspan(first);
    if (record.width == header.row_width && std::ranges::all_of(own.subspan(width_), is_blank)) {
      record.width = width_;
    }
    const bool fits = record.width == width_;
    const bool is_empty = std::ranges::all_of(own, is_blank) && !(fits && record.has_quoted_cell);
    if (is_empty && !(fits && keeps_empty_rows)) {
      if (fits) note_first(doubts.empty_row, record.line);
      // In a single column, spaces are more likely a value than the end of the file.
      if (fits && width_ == 1 && record.text.starts_with(' ')) doubts.has_row_after_empty = true;
      cells_.resize(first);
      continue;
    }
    if (!fits) refuse_width(record, header);
    note_quotes(record, header.dialect, doubts);
    if (doubts.empty_row != 0) doubts.has_row_after_empty = true;
    cells_.resize(first + width_);
    lines_.push_back(record.line);
  }
}

std::vector<std::string_view> CsvRows::cells(int column) const {
  std::vector<std::string_view> cells(lines_.size());
  for (std::size_t row = 0; row < cells.size(); ++row) cells[row] = cells_[row * width_ + column];
  return cells;
}

}  // namespace hodcart::detail
