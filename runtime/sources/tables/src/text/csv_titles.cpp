#include "csv_titles.hpp"

#include <hodcart/detail/text.hpp>

namespace hodcart::detail {
namespace {

using Records = std::span<const SampledRecord>;

std::string_view cell_in(const SampledRecord& record, std::size_t column) {
  return column < record.cells.size() ? std::string_view(record.cells[column]) : "";
}

bool is_value(CellKind kind) {
  return kind == CellKind::number || kind == CellKind::truth || kind == CellKind::like_number;
}
bool is_word(CellKind kind) { return kind == CellKind::word || kind == CellKind::code; }

/// Whether most of the rows have a number or a truth value there, and none has a word.
bool holds_values(Records rows, std::size_t column, const CellFormat& format) {
  std::size_t values = 0;
  for (const SampledRecord& row : rows) {
    const CellKind kind = format.kind_of(cell_in(row, column));
    if (is_word(kind)) return false;
    if (is_value(kind)) ++values;
  }
  return 2 * values > rows.size();
}

bool is_comment(const SampledRecord& record) {
  return cell_in(record, 0).starts_with('#') || cell_in(record, 0).starts_with("sep=");
}

/// pandas leaves the column of its index without a name.
bool names_all_but_index(const SampledRecord& record, std::size_t width) {
  return record.cells.size() == width && record.cells[0].empty() &&
         std::cmp_equal(record.filled() + 1, width);
}

bool are_most_fuller(Records records, std::int64_t filled) {
  const auto is_fuller = [&](const SampledRecord& record) { return record.filled() > filled; };
  return 2 * std::ranges::count_if(records, is_fuller) > std::ssize(records);
}

std::string with_digits_alike(std::string_view cell) {
  std::string pattern;
  for (const char letter : cell) {
    const bool is_digit = letter >= '0' && letter <= '9';
    if (!is_digit || !pattern.ends_with('0')) pattern += is_digit ? '0' : letter;
  }
  return pattern;
}

bool is_like_prose(std::string_view cell) {
  constexpr std::ptrdiff_t most_words_in_name = 4;
  const std::ptrdiff_t words = 1 + std::ranges::count(cell, ' ');
  const bool ends_sentence = cell.ends_with('.') || cell.ends_with('!') || cell.ends_with('?');
  return words > most_words_in_name || (words > 2 && ends_sentence) ||
         cell.find("://") != std::string_view::npos;
}

/// As "a.jpg" above "b.jpg", and "ann@x.org" above "bob@x.org".
bool has_same_ending(std::string_view cell, std::string_view below) {
  const std::size_t dot = cell.rfind('.');
  return dot != std::string_view::npos && dot + 1 < cell.size() &&
         below.ends_with(cell.substr(dot));
}

/// How a cell of the first record resembles those below it; else nothing.
std::string_view likeness_to_rows(Records records, std::size_t column, const CellFormat& format) {
  const std::string_view cell = records[0].cells[column];
  const Records rows = records.subspan(1);
  const CellKind kind = format.kind_of(cell);
  if (!is_word(kind) && column > 0 && holds_values(rows, column, format)) {
    return "which may be a missing number";
  }
  if (cell.empty()) return {};
  if (is_like_prose(cell)) return "which reads like a value";
  const std::string pattern = with_digits_alike(cell);
  for (const SampledRecord& row : rows) {
    const std::string_view below = cell_in(row, column);
    if (below == cell) return "which also stands below it";
    if (with_digits_alike(below) == pattern || has_same_ending(cell, below)) {
      return "which is like the cells below it";
    }
  }
  return {};
}

}  // namespace

bool is_proven_header(Records records, const CellFormat& format) {
  bool is_proven = false;
  for (std::size_t column = 0; column < records[0].cells.size(); ++column) {
    const CellKind kind = format.kind_of(records[0].cells[column]);
    if (is_value(kind)) return false;
    is_proven = is_proven || (is_word(kind) && holds_values(records.subspan(1), column, format));
  }
  return is_proven;
}

std::int64_t SampledRecord::filled() const {
  return std::ssize(cells) - std::ranges::count(cells, "");
}

Titles find_titles(Records records, std::size_t width, const CellFormat& format) {
  Titles titles;
  if (names_all_but_index(records[0], width)) return titles;
  std::int64_t fullest_title = 0;
  bool is_any_as_wide = false;
  bool are_comments = true;
  for (std::size_t count = 1; count < records.size(); ++count) {
    const SampledRecord& title = records[count - 1];
    // Once a record fills the table, it is the header or a row.
    if (title.cells.size() == width && std::cmp_equal(title.filled(), width)) break;
    is_any_as_wide = is_any_as_wide || title.cells.size() == width;
    are_comments = are_comments && is_comment(title);
    if (title.cells.size() <= width) fullest_title = std::max(fullest_title, title.filled());

    const Records table = records.subspan(count);
    const SampledRecord& header = table[0];
    if (header.cells.size() != width) continue;
    if (are_comments && !is_any_as_wide && !is_comment(header)) return {count};
    const std::int64_t named = header.filled() + (names_all_but_index(header, width) ? 1 : 0);
    if (named <= fullest_title || !are_most_fuller(table, fullest_title)) continue;
    if (is_proven_header(table, format)) return {count};
    if (2 * fullest_title > named) break;
    if (header.follows_blank && !is_proven_header(records, format) &&
        std::ranges::none_of(header.cells, [&](const std::string& cell) {
          return is_value(format.kind_of(cell));
        })) {
      return {count};
    }
    titles.are_ambiguous = are_most_fuller(records, records[0].filled());
  }
  return titles;
}

void refuse_row_as_header(Records records, const CellFormat& format) {
  if (is_proven_header(records, format)) return;
  const SampledRecord& header = records[0];
  const auto refuse = [&](const auto&... cause) {
    fail("line ", header.shape.line, " should name the columns, but has ", cause...,
         "; if it does name them, set header_line = ", header.shape.line,
         ", and if the file has no header, give `names`");
  };
  for (const std::string& cell : header.cells) {
    const CellKind kind = format.kind_of(cell);
    if (is_value(kind)) refuse(kind == CellKind::truth ? "" : "the number ", quote(cell));
  }
  for (std::size_t column = 0; column < header.cells.size(); ++column) {
    const std::string_view likeness = likeness_to_rows(records, column, format);
    if (!likeness.empty()) refuse(quote(header.cells[column]), ", ", likeness);
  }
}

}  // namespace hodcart::detail
