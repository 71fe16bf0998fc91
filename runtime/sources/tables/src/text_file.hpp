#pragma once

#include "table_file.hpp"

namespace hodcart::detail {

/// A file whose parts are runs of whole lines.
class TextFile : public TableFile {
 protected:
  static constexpr std::int64_t part_bytes = 1 << 20;
  static constexpr std::int64_t longest_row = 1 << 30;

  struct Span {
    std::int64_t begin = 0;
    std::int64_t end = 0;
    std::int64_t line = 1;  // Of `begin`.
  };

  explicit TextFile(const File& file) : TableFile(file) { are_types_inferred = true; }

  /// Up to `bytes`, and no more than there are.
  [[nodiscard]] std::string text_at(std::int64_t begin, std::int64_t bytes) const {
    return source.read(begin, bytes);
  }
  [[nodiscard]] std::string text_of(const Span& span) const {
    return text_at(span.begin, span.end - span.begin);
  }
  [[nodiscard]] std::int64_t start_of_text() const {
    return text_at(0, 3) == "\xef\xbb\xbf" ? 3 : 0;
  }

  std::vector<Span> spans_;  // Of the parts.
};

/// A carriage return ends a line too, unless a line feed follows.
inline std::int64_t line_ends_in(std::string_view text) {
  std::int64_t count = std::ranges::count(text, '\n');
  for (std::size_t at = text.find('\r'); at != std::string_view::npos;
       at = text.find('\r', at + 1)) {
    count += text.substr(at + 1).starts_with('\n') ? 0 : 1;
  }
  return count;
}

}  // namespace hodcart::detail
