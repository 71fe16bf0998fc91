#pragma once

// A file of text does not say what it holds. A survey cuts it into parts, which any threads parse,
// and then adds those in order. Only after that are its rows and its columns known.

#include "../table_file.hpp"
#include "cell_census.hpp"
#include "text_source.hpp"

namespace hodcart::detail {

/// A run of whole rows.
struct TextSpan {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::int64_t line = 1;  // Of `begin`.
};

/// The bytes of a span. Spaces follow them, which simdjson may read.
class SpanText {
 public:
  static constexpr std::size_t padding = 64;

  SpanText(const Text& text, std::int64_t begin, std::int64_t bytes);
  void shorten(std::size_t size);
  [[nodiscard]] std::string_view view() const { return {bytes_.get(), size_}; }

 private:
  std::size_t size_;
  std::unique_ptr<char[]> bytes_;
};

/// A column whose type is still to be found. Its `shape` is known.
struct SurveyedColumn {
  Column column;
  CellCensus census;
};

/// The rows that are bad whichever column is read, but that can be counted.
struct BadRows {
  void merge(const BadRows& later);

  std::int64_t count = 0;
  std::string first;  // With its line.
  std::int64_t not_utf8 = 0;
  std::string first_not_utf8;
  bool has_utf8 = false;  // Beside those, there are letters beyond ASCII that are UTF-8.
};

/// One part, cut into cells. During a survey, the first reader of each column counts its cells.
class TextPart : public PartReader {
 public:
  [[nodiscard]] bool is_thread_safe() const final { return false; }
  /// Counts the columns that no reader has, as the types that some of them are likely to have.
  virtual void finish_census(std::span<const Column> likely) = 0;
  [[nodiscard]] std::int64_t line_of(std::int64_t row) const { return lines_.at(row); }

  BadRows bad_rows;

 protected:
  explicit TextPart(SpanText text) : text_(std::move(text)) {}

  /// `why` follows the line's number, as in "has 3 cells".
  void blame(std::int64_t row, const std::string& why);
  void blame_encoding(std::int64_t row);
  /// Reads all rows, for the sake of the census.
  void drain(const Column& column);

  SpanText text_;
  std::vector<std::int64_t> lines_;  // By row.
};

class TextFile : public TableFile {
 public:
  [[nodiscard]] std::unique_ptr<PartReader> read(std::size_t part) const final;
  [[nodiscard]] std::string location_of(std::size_t part, std::int64_t row) const final;

  /// The part after the last that was cut, or nothing at the end. Their bounds are a part of the
  /// order that a position points into, so they must never change.
  std::optional<std::pair<TextSpan, SpanText>> cut_next();
  [[nodiscard]] virtual std::unique_ptr<TextPart> parse(SpanText text, const TextSpan& span,
                                                        bool is_surveyed) const = 0;
  void add(const TextSpan& span, TextPart& part);
  /// The wanted columns of the parts so far.
  [[nodiscard]] virtual std::vector<SurveyedColumn> found() = 0;
  /// After the last part: gives the same, and forgets it. Throws Error if the file is mostly bad.
  std::vector<SurveyedColumn> end_survey();
  /// Takes those columns back, with their types. Throws Error if the file is ambiguous.
  virtual void settle(std::vector<Column> typed);
  /// Its own columns for those of another file, if it has them all.
  [[nodiscard]] virtual std::optional<std::vector<Column>> columns_like(
      std::span<const Column> others) const;
  [[nodiscard]] const CellFormat& format() const { return format_; }
  [[nodiscard]] std::int64_t text_bytes() const { return text_.size(); }

  std::vector<TextSpan> spans;  // Of the parts.

 protected:
  TextFile(const FileRequest& opening, Text text, const CellFormat& format);

  /// How many of the bytes are whole rows, if more text follows.
  [[nodiscard]] virtual std::size_t whole_rows_in(std::string_view text) const = 0;
  [[nodiscard]] virtual std::int64_t lines_in(std::string_view text) const;
  virtual void take_census(TextPart& part) = 0;
  virtual void forget_census() = 0;

  const TableRequest& request_;
  const Text text_;
  const CellFormat format_;
  TextSpan next_;  // Its end is not known yet.

 private:
  [[nodiscard]] std::unique_ptr<TextPart> parse_again(std::size_t part) const;

  BadRows bad_rows_;
};

/// Where the text starts, after any byte-order mark.
std::int64_t start_of(const Text& text);
bool is_utf8(std::string_view text);

}  // namespace hodcart::detail
