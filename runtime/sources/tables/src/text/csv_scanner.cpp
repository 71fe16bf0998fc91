#include "csv_scanner.hpp"

#include <hodcart/detail/text.hpp>

#include "cell_format.hpp"

namespace hodcart::detail {
namespace {

std::array<char, 5> special_letters_of(const CsvDialect& dialect) {
  const auto or_line_feed = [](char letter) { return letter == '\0' ? '\n' : letter; };
  return {dialect.delimiter, or_line_feed(dialect.quote),
          dialect.is_aligned ? '\t' : or_line_feed(dialect.escape), '\r', '\n'};
}

/// The end of the last line that lies outside quotes. It is nothing unless each quote is around a
/// cell or doubled, since only then does counting them tell.
std::optional<std::size_t> whole_records_by_counting(std::string_view text,
                                                     const CsvDialect& dialect) {
  const auto is_border = [&](char letter) {
    return letter == dialect.delimiter || letter == '\n' || letter == '\r' ||
           letter == dialect.quote;
  };
  std::vector<std::size_t> quotes;
  ByteFinder<1> finder(text, {dialect.quote});
  for (std::size_t at = finder.next(0); at < text.size(); at = finder.next(at + 1)) {
    const bool opens = quotes.size() % 2 == 0;
    if (opens ? at > 0 && !is_border(text[at - 1])
              : at + 1 < text.size() && !is_border(text[at + 1])) {
      return std::nullopt;
    }
    quotes.push_back(at);
  }
  for (std::size_t end = whole_lines_in(text);;) {
    const auto before = std::ranges::lower_bound(quotes, end) - quotes.begin();
    if (before % 2 == 0) return end;
    end = text.substr(0, quotes[before - 1]).find_last_of("\r\n") + 1;
  }
}

}  // namespace

// Unless the text is final, a line feed may follow its last carriage return.
CsvScanner::CsvScanner(std::string_view text, const CsvDialect& dialect, bool is_final,
                       std::int64_t line)
    : text_(text.substr(0, text.size() - (!is_final && text.ends_with('\r') ? 1 : 0))),
      dialect_(dialect),
      is_final_(is_final),
      special_letters_(special_letters_of(dialect)),
      specials_(text_, special_letters_),
      in_quotes_(text_, {special_letters_[1], special_letters_[2], '\r', '\n'}),
      line_(line) {}

bool CsvScanner::is_special(char letter) const {
  return std::ranges::find(special_letters_, letter) != special_letters_.end();
}

bool CsvScanner::is_at_delimiter() const {
  return is_at(dialect_.delimiter) || (dialect_.is_aligned && is_at('\t'));
}

bool CsvScanner::is_at_end_of_cell() const {
  return at_ == text_.size() || is_at_delimiter() || is_at('\n') || is_at('\r');
}

// Before any other character, as in a path of Windows, the escape is plain text.
bool CsvScanner::is_at_escaped() const {
  return dialect_.escape != '\0' && is_at(dialect_.escape) && at_ + 1 < text_.size() &&
         is_special(text_[at_ + 1]);
}

void CsvScanner::skip_spaces() {
  while (is_at(' ') && dialect_.delimiter != ' ') ++at_;
}

void CsvScanner::skip_line_end() {
  if (is_at('\r')) ++at_;
  if (is_at('\n')) ++at_;
  ++line_;
}

void CsvScanner::skip_line() {
  at_ = std::min(text_.find_first_of("\r\n", at_), text_.size());
  skip_line_end();
}

std::string_view CsvScanner::unescaped(std::string_view cell, bool is_quoted) {
  unescaped_.reserve(text_.size());
  const std::size_t start = unescaped_.size();
  if (dialect_.escape == '\0') {
    for (std::size_t pair = cell.find(dialect_.quote); pair != cell.npos;
         pair = cell.find(dialect_.quote)) {
      unescaped_.append(cell.substr(0, pair + 1));
      cell.remove_prefix(pair + 2);
    }
    return std::string_view(unescaped_.append(cell)).substr(start);
  }
  for (std::size_t i = 0; i < cell.size(); ++i) {
    const bool is_escape = dialect_.escape != '\0' && cell[i] == dialect_.escape &&
                           i + 1 < cell.size() && is_special(cell[i + 1]);
    if (is_escape || (is_quoted && cell[i] == dialect_.quote)) ++i;
    unescaped_.push_back(cell[i]);
  }
  return std::string_view(unescaped_).substr(start);
}

std::string_view CsvScanner::plain_cell(CsvRecord& record) {
  const std::size_t start = at_;
  bool has_escapes = false;
  for (skip_ordinary(); !is_at_end_of_cell(); skip_ordinary()) {
    if (is_at_escaped()) {
      has_escapes = true;
      ++at_;
    } else if (is_at(dialect_.quote)) {
      record.has_plain_quote = true;
    }
    ++at_;
  }
  const std::string_view cell = text_.substr(start, at_ - start);
  if (!has_escapes) return cell;
  line_ += line_ends_in(cell);
  return unescaped(cell, false);
}

std::string_view CsvScanner::quoted_cell(CsvRecord& record) {
  record.has_quoted_cell = true;
  const std::size_t start = ++at_;
  bool has_escapes = false;
  std::int64_t line_ends = 0;
  for (at_ = in_quotes_.next(at_);; at_ = in_quotes_.next(at_ + 1)) {
    if (at_ == text_.size()) {
      record.fault = CsvRecord::Fault::open_quote;
      return {};
    }
    const bool is_quote = is_at(dialect_.quote);
    const bool is_pair =
        is_quote ? at_ + 1 < text_.size() && text_[at_ + 1] == dialect_.quote : is_at_escaped();
    if (is_quote && !is_pair) break;
    if (is_pair) ++at_;
    has_escapes = has_escapes || is_pair;
    line_ends += is_at('\n') || (is_at('\r') && !text_.substr(at_).starts_with("\r\n")) ? 1 : 0;
  }
  const std::string_view cell = text_.substr(start, at_ - start);
  line_ += line_ends;
  ++at_;
  skip_spaces();
  if (!is_at_end_of_cell()) record.fault = CsvRecord::Fault::text_after_quote;
  return has_escapes ? unescaped(cell, true) : cell;
}

/// Takes the cells that a delimiter ends and that have nothing special in them, which are most.
void CsvScanner::take_plain_cells(std::vector<std::string_view>& cells) {
  const std::string_view text = text_;
  const char delimiter = dialect_.delimiter;
  ByteFinder specials = specials_;  // A copy stays in registers.
  std::size_t at = at_;
  for (std::size_t end = specials.next(at); end < text.size() && text[end] == delimiter;
       end = specials.next(at)) {
    cells.emplace_back(text.data() + at, end - at);
    at = end + 1;
  }
  at_ = at;
  specials_ = specials;
}

void CsvScanner::take_cell(CsvRecord& record, bool is_first, std::vector<std::string_view>& cells) {
  if (dialect_.is_aligned) {
    while (is_at_delimiter()) ++at_;
    if (!is_first && is_at_end_of_cell()) return;
  } else if (!dialect_.has_spaces) {
    take_plain_cells(cells);
  }
  const bool is_spaced = dialect_.has_spaces && !is_first && is_at(' ');
  if (is_spaced) skip_spaces();
  if (dialect_.quote != '\0' && is_at(dialect_.quote)) {
    cells.push_back(quoted_cell(record));
  } else {
    cells.push_back(is_spaced ? bare(plain_cell(record)) : plain_cell(record));
  }
}

bool CsvScanner::next(CsvRecord& record, std::vector<std::string_view>& cells) {
  if (at_ == text_.size()) return false;
  const std::size_t start = at_;
  const std::size_t cells_before = cells.size();
  record = {.line = line_};
  take_cell(record, /*is_first=*/true, cells);
  while (is_at_delimiter()) {
    ++at_;
    take_cell(record, /*is_first=*/false, cells);
  }
  if (record.fault != CsvRecord::Fault::none) {
    cells.resize(cells_before);
    at_ = std::min(text_.find_first_of("\r\n", at_), text_.size());
  }
  if (at_ == text_.size() && !is_final_) {
    cells.resize(cells_before);
    at_ = start;
    line_ = record.line;
    return false;
  }
  record.text = text_.substr(start, at_ - start);
  record.width = cells.size() - cells_before;
  record.last_line = line_;
  skip_line_end();
  return true;
}

std::size_t whole_records_in(std::string_view text, const CsvDialect& dialect) {
  if (dialect.escape == '\0') {
    if (dialect.quote == '\0' || text.find(dialect.quote) == text.npos) return whole_lines_in(text);
    if (const auto end = whole_records_by_counting(text, dialect)) return *end;
  }
  CsvScanner scanner(text, dialect, /*is_final=*/false, 1);
  std::vector<std::string_view> cells;
  for (CsvRecord record; scanner.next(record, cells);) cells.clear();
  return scanner.offset();
}

void refuse_quotes(const CsvRecord& record, const CsvDialect& dialect) {
  const bool has_backslashes =
      dialect.escape == '\0' &&
      record.text.find(std::string{'\\', dialect.quote}) != std::string_view::npos;
  const std::string cause =
      record.fault == CsvRecord::Fault::open_quote ? " opens a quote that is never closed"
      : record.last_line == record.line
          ? " has text after a closing quote"
          : concat(" opens a quote, and text follows its end on line ", record.last_line);
  fail_damaged(
      "line ", record.line, cause,
      has_backslashes ? R"(; if a backslash marks a quote as text, set escape = '\\')" : "",
      R"(; if the file has no quoting, set quote = '\0')");
}

}  // namespace hodcart::detail
