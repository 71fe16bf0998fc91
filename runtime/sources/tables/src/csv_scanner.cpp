#include "csv_scanner.hpp"

#include <hodcart/detail/text.hpp>

#include "text_file.hpp"

namespace hodcart::detail {

CsvScanner::CsvScanner(std::string_view text, const CsvDialect& dialect, bool is_final,
                       std::int64_t line)
    : text_(text), dialect_(dialect), is_final_(is_final), line_(line) {
  for (const char letter : {dialect.delimiter, dialect.quote, dialect.escape, '\r', '\n'}) {
    is_special_[static_cast<unsigned char>(letter)] = letter != '\0';
  }
  // A line feed may follow in the next text.
  if (!is_final && text_.ends_with('\r')) text_.remove_suffix(1);
}

bool CsvScanner::is_at_end_of_cell() const {
  return at_ == text_.size() || is_at(dialect_.delimiter) || is_at('\n') || is_at('\r');
}

// Before any other character, as in a path of Windows, the escape is plain text.
bool CsvScanner::is_at_escaped() const {
  return dialect_.escape != '\0' && is_at(dialect_.escape) && at_ + 1 < text_.size() &&
         is_special_[static_cast<unsigned char>(text_[at_ + 1])];
}

void CsvScanner::skip_ordinary() {
  std::size_t at = at_;
  while (at < text_.size() && !is_special_[static_cast<unsigned char>(text_[at])]) ++at;
  at_ = at;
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
  for (std::size_t i = 0; i < cell.size(); ++i) {
    const bool is_escape = dialect_.escape != '\0' && cell[i] == dialect_.escape &&
                           i + 1 < cell.size() &&
                           is_special_[static_cast<unsigned char>(cell[i + 1])];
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
  bool has_line_ends = false;
  for (skip_ordinary();; skip_ordinary()) {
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
    has_line_ends = has_line_ends || is_at('\n') || is_at('\r');
    ++at_;
  }
  const std::string_view cell = text_.substr(start, at_ - start);
  if (has_line_ends) line_ += line_ends_in(cell);
  ++at_;
  skip_spaces();
  if (!is_at_end_of_cell()) record.fault = CsvRecord::Fault::text_after_quote;
  return has_escapes ? unescaped(cell, true) : cell;
}

bool CsvScanner::next(CsvRecord& record, std::vector<std::string_view>& cells) {
  if (at_ == text_.size()) return false;
  const std::size_t start = at_;
  const std::size_t cells_before = cells.size();
  record = {.line = line_};
  for (bool is_first = true; is_first || is_at(dialect_.delimiter); is_first = false) {
    if (!is_first) ++at_;
    const bool is_spaced = dialect_.has_spaces && !is_first && is_at(' ');
    if (is_spaced) skip_spaces();
    if (dialect_.quote != '\0' && is_at(dialect_.quote)) {
      cells.push_back(quoted_cell(record));
    } else {
      cells.push_back(is_spaced ? bare(plain_cell(record)) : plain_cell(record));
    }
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

std::string_view bare(std::string_view cell) {
  const auto is_plain = [](char letter) { return letter > ' ' && letter <= '~'; };
  if (cell.empty() || (is_plain(cell.front()) && is_plain(cell.back()))) return cell;
  for (std::size_t size = 0; std::exchange(size, cell.size()) != cell.size();) {
    for (const std::string_view space : {" ", "\t", "\u00a0"}) {
      if (cell.starts_with(space)) cell.remove_prefix(space.size());
      if (cell.ends_with(space)) cell.remove_suffix(space.size());
    }
  }
  return cell;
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
