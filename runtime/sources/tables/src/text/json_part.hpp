#pragma once

#include "json_tree.hpp"

namespace hodcart::detail {

/// How a file's objects follow each other.
enum class JsonLayout {
  lines,
  spread,  ///< Each may take several lines.
  list,
};

/// The end of the object or list that starts there, or npos if the text does not have it.
std::size_t end_of_json(std::string_view text, std::size_t start);
/// The first offset from `at` on that is no white space, and no comma between the rows of a list.
std::size_t skip_between_rows(std::string_view text, std::size_t at, JsonLayout layout);

class JsonPart final : public TextPart {
 public:
  struct Setting {
    const TableRequest& request;
    const CellFormat& format;
    JsonLayout layout;
    bool is_last;  // Of its file.
    bool is_surveyed;
  };

  /// Throws Error where rows cannot be counted, or disagree in their nesting.
  JsonPart(SpanText text, std::int64_t line, const Setting& setting);

  std::unique_ptr<ColumnReader> reader_of(const Column& column) override;
  void finish_census(std::span<const Column> likely) override;

  JsonNode root;

 private:
  class Parser;
  class Reader;

  /// The lists on the way to a column, and then its scalars if it has any here.
  [[nodiscard]] std::vector<JsonNode*> nodes_of(const Column& column);

  const Setting setting_;
  std::deque<std::string> copies_;  // Of the texts that are not spelt as they are.
};

}  // namespace hodcart::detail
