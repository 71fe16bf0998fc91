#pragma once

#include <deque>

#include "matchers.hpp"

namespace hodcart::detail::text {

/// A text that is being cut into words, and the memory for that.
struct Words {
  /// This many bytes after the start of any word may be read.
  static constexpr std::size_t readable = 16;

  /// Pads a text, and keeps it until the next is cut.
  std::string_view keep(std::string text);

  Pieces pieces;
  Pieces next;
  Pieces matches;
  std::string copy;
  std::deque<std::string> rewritten;
  const char* text_start = nullptr;  // Of the piece that begins the whole text, if one does.
};

/// The steps of a tokenizer's "pre_tokenizer".
class Splitter {
 public:
  using Step = std::function<void(std::string_view piece, Words& words)>;

  explicit Splitter(const std::optional<Setting>& setting);

  /// Leaves the words in `words.pieces`. None is empty.
  void split(std::string_view text, bool is_first, Words& words) const;
  /// Whether the model's symbols are the words' bytes.
  [[nodiscard]] bool is_byte_level() const { return is_byte_level_; }
  /// Whether the start of the whole text is treated apart.
  [[nodiscard]] bool marks_first() const { return marks_first_; }

 private:
  void add(std::string_view type, const Setting& step);
  void add_split(const Setting& step);
  void add_metaspace(const Setting& step);

  std::vector<Step> steps_;  // Each appends to `words.next`.
  bool is_byte_level_ = false;
  bool marks_first_ = false;
};

/// "always", "first" or "never", for a Metaspace of any age.
std::string_view prepend_scheme(const Setting& metaspace);

}  // namespace hodcart::detail::text
