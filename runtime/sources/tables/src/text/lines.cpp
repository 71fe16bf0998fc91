// Plain text, with a line to a row, as Hugging Face's datasets read it.

#include "byte_finder.hpp"
#include "formats.hpp"
#include "text_file.hpp"

namespace hodcart::detail {
namespace {

class LinesPart final : public TextPart {
 public:
  LinesPart(SpanText own, std::int64_t line, bool keeps_empty) : TextPart(std::move(own)) {
    const std::string_view text = text_.view();
    const bool is_all_utf8 = is_utf8(text);
    ByteFinder<2> ends(text, {'\r', '\n'});
    for (std::size_t start = 0; start < text.size(); ++line) {
      const std::size_t end = ends.next(start);
      const std::string_view row = text.substr(start, end - start);
      start = end + (text.substr(end).starts_with("\r\n") ? 2 : 1);
      if (!keeps_empty && bare(row).empty()) continue;
      texts_.push_back(row);
      lines_.push_back(line);
      if (!is_all_utf8 && !is_utf8(row)) blame_encoding(rows);
      ++rows;
    }
  }

  std::unique_ptr<ColumnReader> reader_of(const Column& /*column*/) override {
    return std::make_unique<Reader>(texts_, std::ssize(text_.view()));
  }
  void finish_census(std::span<const Column> /*likely*/) override {}

 private:
  class Reader final : public ColumnReader {
   public:
    Reader(std::span<const std::string_view> texts, std::int64_t bytes)
        : left_(texts), bytes_(bytes) {}

    [[nodiscard]] std::int64_t expected_size() const override { return bytes_; }
    const ColumnValues& next(std::int64_t count) override {
      values_.rows = count;
      values_.size = count;
      values_.texts = left_.first(count);
      left_ = left_.subspan(count);
      return values_;
    }

   private:
    std::span<const std::string_view> left_;
    std::int64_t bytes_;
    ColumnValues values_;
  };

  std::vector<std::string_view> texts_;
};

class LinesFile final : public TextFile {
 public:
  LinesFile(const FileRequest& opening, Text text)
      : TextFile(opening, std::move(text), CellFormat(opening.request.options)) {
    choose_columns({{.name = "text", .path = {"text"}}}, request_);
  }

  [[nodiscard]] std::unique_ptr<TextPart> parse(SpanText text, const TextSpan& span,
                                                bool /*is_surveyed*/) const override {
    return std::make_unique<LinesPart>(std::move(text), span.line,
                                       request_.options.keep_empty_rows.value_or(true));
  }

  [[nodiscard]] std::vector<SurveyedColumn> found() override {
    std::vector<SurveyedColumn> surveyed;
    for (const Column& column : columns) {
      // No count of numbers in another file outweighs it.
      surveyed.push_back({column, {}});
      surveyed.back().census.count(CellKind::word, std::int64_t{1} << 40);
    }
    return surveyed;
  }

 private:
  [[nodiscard]] std::size_t whole_rows_in(std::string_view text) const override {
    return whole_lines_in(text);
  }
  void take_census(TextPart& /*part*/) override {}
  void forget_census() override {}
};

}  // namespace

std::unique_ptr<TableFile> open_lines(const FileRequest& opening, Text text) {
  return std::make_unique<LinesFile>(opening, std::move(text));
}

}  // namespace hodcart::detail
