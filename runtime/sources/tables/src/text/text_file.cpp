#include "text_file.hpp"

#include <simdjson.h>

#include "byte_finder.hpp"

namespace hodcart::detail {
namespace {

bool has_letters_in_utf8(std::string_view text) {
  const auto is_wide = [](char letter) { return (letter & 0x80) != 0; };
  for (auto at = std::ranges::find_if(text, is_wide); at != text.end();) {
    const auto end = std::find_if_not(at, text.end(), is_wide);
    if (is_utf8({at, end})) return true;
    at = std::find_if(end, text.end(), is_wide);
  }
  return false;
}

}  // namespace

static_assert(SpanText::padding >= simdjson::SIMDJSON_PADDING);

SpanText::SpanText(const Text& text, std::int64_t begin, std::int64_t bytes)
    : size_(std::min(bytes, text.size() - begin)),
      bytes_(std::make_unique_for_overwrite<char[]>(size_ + padding)) {
  text.read(begin, {bytes_.get(), size_});
  shorten(size_);
}

void SpanText::shorten(std::size_t size) {
  size_ = size;
  std::fill_n(bytes_.get() + size, padding, ' ');
}

void BadRows::merge(const BadRows& later) {
  if (count == 0) first = later.first;
  if (not_utf8 == 0) first_not_utf8 = later.first_not_utf8;
  count += later.count;
  not_utf8 += later.not_utf8;
  has_utf8 = has_utf8 || later.has_utf8;
}

void TextPart::blame(std::int64_t row, const std::string& why) {
  if (faults.of(row) != nullptr) return;
  faults.add(row, "it " + why);
  if (bad_rows.count == 0) bad_rows.first = concat("line ", line_of(row), ' ', why);
  ++bad_rows.count;
}

void TextPart::blame_encoding(std::int64_t row) {
  if (faults.of(row) != nullptr) return;
  const std::string why = "is not UTF-8; save the file as that";
  blame(row, why);
  if (bad_rows.not_utf8 == 0) {
    bad_rows.first_not_utf8 = concat("line ", line_of(row), ' ', why);
    bad_rows.has_utf8 = has_letters_in_utf8(text_.view());
  }
  ++bad_rows.not_utf8;
}

void TextPart::drain(const Column& column) {
  const std::unique_ptr<ColumnReader> reader = reader_of(column);
  for (std::int64_t left = rows; left > 0;) left -= reader->next(left).rows;
}

TextFile::TextFile(const FileRequest& opening, Text text, const CellFormat& format)
    : TableFile(opening.file),
      request_(opening.request),
      text_(std::move(text)),
      format_(format),
      next_{start_of(text_)} {}

std::unique_ptr<TextPart> TextFile::parse_again(std::size_t part) const {
  const TextSpan& span = spans[part];
  return parse(SpanText(text_, span.begin, span.end - span.begin), span, /*is_surveyed=*/false);
}

std::unique_ptr<PartReader> TextFile::read(std::size_t part) const { return parse_again(part); }

std::string TextFile::location_of(std::size_t part, std::int64_t row) const {
  return concat("line ", parse_again(part)->line_of(row));
}

std::int64_t TextFile::lines_in(std::string_view text) const { return line_ends_in(text); }

std::optional<std::pair<TextSpan, SpanText>> TextFile::cut_next() {
  constexpr std::int64_t part_bytes = 1 << 20;
  constexpr std::int64_t longest_row = 1 << 30;
  if (next_.begin >= text_.size()) return std::nullopt;
  for (std::int64_t bytes = part_bytes; bytes <= longest_row; bytes *= 2) {
    SpanText text(text_, next_.begin, bytes);
    if (next_.begin + bytes < text_.size()) text.shorten(whole_rows_in(text.view()));
    if (text.view().empty()) continue;
    const TextSpan span{next_.begin, next_.begin + std::ssize(text.view()), next_.line};
    next_ = {span.end, 0, span.line + lines_in(text.view())};
    return std::pair(span, std::move(text));
  }
  fail_unsupported("the row on line ", next_.line,
                   " is longer than 1 GiB, or opens a quote or a bracket that is never closed");
}

void TextFile::add(const TextSpan& span, TextPart& part) {
  spans.push_back(span);
  parts.push_back({part.rows, span.end - span.begin});
  bad_rows_.merge(part.bad_rows);
  take_census(part);
}

std::vector<SurveyedColumn> TextFile::end_survey() {
  std::int64_t rows = 0;
  for (const Part& part : parts) rows += part.rows;
  // Then it is the file that is wrong, or the way in which it is read.
  if (2 * bad_rows_.count > rows) fail_damaged(bad_rows_.first);
  if (bad_rows_.not_utf8 > 1 && !bad_rows_.has_utf8) fail_damaged(bad_rows_.first_not_utf8);
  std::vector<SurveyedColumn> surveyed = found();
  forget_census();
  return surveyed;
}

void TextFile::settle(std::vector<Column> typed) {
  columns = std::move(typed);
  const bool has_varying = std::ranges::any_of(columns, [&](const Column& column) {
    const ColumnUse use = request_.use_of(column.name);
    const bool is_text =
        column.type.kind == ColumnType::Kind::text && !use.has_classes && !use.is_hashed;
    return is_text || !column.type.shape.empty();
  });
  if (has_varying) return;
  for (Part& part : parts) part.varying_bytes = 0;
}

std::optional<std::vector<Column>> TextFile::columns_like(std::span<const Column> others) const {
  const NameIndex own(columns, &Column::name);
  std::vector<Column> alike;
  for (const Column& other : others) {
    const std::optional<std::size_t> column_index = own.find(other.name);
    if (!column_index || !other.type.shape.empty()) return std::nullopt;
    alike.emplace_back(columns[*column_index]).type = other.type;
  }
  return alike;
}

std::int64_t start_of(const Text& text) { return text.read(0, 3) == "\xef\xbb\xbf" ? 3 : 0; }

bool is_utf8(std::string_view text) { return simdjson::validate_utf8(text.data(), text.size()); }

}  // namespace hodcart::detail
