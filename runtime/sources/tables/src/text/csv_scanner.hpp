#pragma once

// Cuts CSV into cells. Arrow's parser reads on past a stray quote and does not tell, which merges
// rows, so this one reports what it meets.

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "byte_finder.hpp"

namespace hodcart::detail {

struct CsvDialect {
  char delimiter = ',';
  char quote = '"';  // Both of these are '\0' for none.
  char escape = '\0';
  bool has_spaces = false;  // After each delimiter, as in "a, b, c".
  bool is_aligned = false;  // Any run of spaces and tabs is one delimiter, which is then a space.
};

struct CsvRecord {
  enum class Fault { none, open_quote, text_after_quote };

  std::string_view text{};  // Without its line end.
  std::int64_t line = 0;
  std::int64_t last_line = 0;
  std::size_t width = 0;
  bool has_quoted_cell = false;
  bool has_plain_quote = false;  // One inside a cell that is not quoted.
  Fault fault = Fault::none;
};

class CsvScanner {
 public:
  /// `line` is the number of the first. Unless the text `is_final`, its last record may go on.
  CsvScanner(std::string_view text, const CsvDialect& dialect, bool is_final, std::int64_t line);

  /// Appends the next record's cells, which last as long as the scanner and its text. Returns false
  /// if no whole record is left. A record with a fault has no cells, and ends with the faulty line.
  bool next(CsvRecord& record, std::vector<std::string_view>& cells);
  void skip_line();

  /// Where the next record starts.
  [[nodiscard]] std::size_t offset() const { return at_; }
  [[nodiscard]] std::int64_t line() const { return line_; }

 private:
  [[nodiscard]] bool is_at(char letter) const { return at_ < text_.size() && text_[at_] == letter; }
  [[nodiscard]] bool is_at_end_of_cell() const;
  [[nodiscard]] bool is_at_escaped() const;
  [[nodiscard]] bool is_special(char letter) const;
  [[nodiscard]] bool is_at_delimiter() const;
  void skip_ordinary() { at_ = specials_.next(at_); }
  void take_plain_cells(std::vector<std::string_view>& cells);
  void take_cell(CsvRecord& record, bool is_first, std::vector<std::string_view>& cells);
  void skip_spaces();
  void skip_line_end();
  std::string_view plain_cell(CsvRecord& record);
  std::string_view quoted_cell(CsvRecord& record);
  std::string_view unescaped(std::string_view cell, bool is_quoted);

  std::string_view text_;
  CsvDialect dialect_;
  bool is_final_;
  std::array<char, 5> special_letters_;
  ByteFinder<5> specials_;
  ByteFinder<4> in_quotes_;  // The same without the delimiter.
  std::size_t at_ = 0;
  std::int64_t line_;
  std::string unescaped_;  // It never grows past the text, so it moves only when it is first used.
};

/// How many of the bytes are whole records, if more text follows.
std::size_t whole_records_in(std::string_view text, const CsvDialect& dialect);

/// Throws Error for the record's fault, with the option that may read the file.
[[noreturn]] void refuse_quotes(const CsvRecord& record, const CsvDialect& dialect);

}  // namespace hodcart::detail
