// JSON Lines, objects that each take several lines, and one list of objects.

#include <nlohmann/json.hpp>

#include "byte_finder.hpp"
#include "formats.hpp"
#include "json_part.hpp"

namespace hodcart::detail {
namespace {

class JsonFile final : public TextFile {
 public:
  JsonFile(const FileRequest& opening, Text text)
      : TextFile(opening, std::move(text), CellFormat::of_json(opening.request.options)) {
    const std::string start = text_.read(next_.begin, 64 << 10);
    const std::size_t first = skip_between_rows(start, 0, JsonLayout::lines);
    if (first == start.size()) return;
    if (start[first] == '[') {
      layout_ = JsonLayout::list;
      next_ = {next_.begin + static_cast<std::int64_t>(first) + 1, 0,
               1 + count_of('\n', std::string_view(start).substr(0, first))};
      if (next_.begin == text_.size()) fail_damaged("it is cut short: its list has no end");
    } else if (is_spread(std::string_view(start).substr(first))) {
      layout_ = JsonLayout::spread;
    }
  }

  [[nodiscard]] bool may_lack_columns() const override { return true; }

  [[nodiscard]] std::unique_ptr<TextPart> parse(SpanText text, const TextSpan& span,
                                                bool is_surveyed) const override {
    const JsonPart::Setting setting{request_, format_, layout_, span.end == text_.size(),
                                    is_surveyed};
    return std::make_unique<JsonPart>(std::move(text), span.line, setting);
  }

  [[nodiscard]] std::vector<SurveyedColumn> found() override {
    if (shape_->kind == JsonNode::Kind::unknown || !has_rows()) return {};
    std::vector<SurveyedColumn> all;
    shape_->list_columns({}, all);
    std::vector<Column> named;
    for (SurveyedColumn& own : all) {
      own.column.column_index = static_cast<int>(named.size());
      named.push_back(own.column);
    }
    all_names = listed_names(named);
    std::vector<SurveyedColumn> chosen;
    for (Column& column : request_.chosen_of(std::move(named))) {
      const CellCensus& census = all[column.column_index].census;
      chosen.push_back({std::move(column), census});
    }
    return chosen;
  }

  [[nodiscard]] std::optional<std::vector<Column>> columns_like(
      std::span<const Column> others) const override {
    return std::vector(others.begin(), others.end());
  }

 private:
  /// Whether the first object is sound, and has a line end in it. A first line that was cut is not.
  static bool is_spread(std::string_view start) {
    const std::size_t line_end = start.find('\n');
    if (!start.starts_with('{') || line_end == start.npos) return false;
    const std::size_t end = end_of_json(start, 0);
    if (end <= line_end) return false;
    if (end != start.npos)
      return !trimmed(start.substr(line_end)).starts_with("{\"") ||
             nlohmann::json::accept(start.substr(0, end));
    return !start.substr(line_end + 1).starts_with('{') && !trimmed(start.substr(line_end)).empty();
  }

  [[nodiscard]] std::size_t whole_rows_in(std::string_view text) const override {
    if (layout_ == JsonLayout::lines) return text.rfind('\n') + 1;
    for (std::size_t done = 0;;) {
      const std::size_t start = skip_between_rows(text, done, layout_);
      if (start == text.size()) return done;
      // The end of a list stays for the last part, and anything else is that part's to refuse.
      if (text[start] != '{') return text[start] == ']' ? done : start + 1;
      const std::size_t end = end_of_json(text, start);
      if (end == text.npos) return done;
      done = end;
    }
  }
  [[nodiscard]] std::int64_t lines_in(std::string_view text) const override {
    return count_of('\n', text);
  }

  void take_census(TextPart& part) override {
    constexpr std::int64_t most_keys = 100'000;
    const JsonNode& root = static_cast<const JsonPart&>(part).root;
    if (part.rows == 1 && spans.back().end == text_.size() && parts.size() == 1)
      refuse_columns_of_pandas(root);
    keys_ += shape_->merge(root);
    if (keys_ > most_keys) shape_->refuse_free_keys();
  }
  void forget_census() override { shape_.reset(); }

  static void refuse_columns_of_pandas(const JsonNode& root) {
    const auto is_by_index = [](const auto& column) {
      return column->kind == JsonNode::Kind::unwanted ||
             (column->kind == JsonNode::Kind::object && column->find("0") != nullptr);
    };
    const auto is_object = [](const auto& column) {
      return column->kind == JsonNode::Kind::object;
    };
    if (std::ranges::all_of(root.children, is_by_index) &&
        std::ranges::any_of(root.children, is_object)) {
      fail_unsupported(
          "it is one object with an object for each column, as pandas writes by default; "
          "write it with orient=\"records\"");
    }
  }

  JsonLayout layout_ = JsonLayout::lines;
  std::unique_ptr<JsonNode> shape_ =
      std::make_unique<JsonNode>();  // It has censuses, but no cells.
  std::int64_t keys_ = 0;
};

}  // namespace

std::unique_ptr<TableFile> open_json(const FileRequest& opening, Text text) {
  return std::make_unique<JsonFile>(opening, std::move(text));
}

}  // namespace hodcart::detail
