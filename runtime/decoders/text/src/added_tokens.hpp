#pragma once

#include <c10/util/FunctionRef.h>

#include "vocabulary.hpp"

namespace hodcart::detail::text {

/// A token that is cut out of a text before the model sees it.
struct AddedToken {
  std::string content;
  TokenId id = no_token;
  bool is_special = false;
  bool is_single_word = false;
  bool strips_left = false;
  bool strips_right = false;
  bool is_normalized = false;
};

std::vector<AddedToken> read_added_tokens(const Setting& list, const Vocabulary& vocabulary);

/// Says whether this spelling of a special token, which is part of the text, is that token.
using TakesSpecial = c10::function_ref<bool(std::string_view spelling)>;

/// Finds added tokens in a text: the leftmost first, and of those the longest.
class TokenFinder {
 public:
  /// The token must outlive this.
  void add(std::string_view spelling, const AddedToken& token);

  /// Calls `on_text` for each stretch between tokens that is not empty, and `on_token` for each
  /// token, with the text that it takes.
  void split(std::string_view text, TakesSpecial takes_special,
             c10::function_ref<void(std::string_view)> on_text,
             c10::function_ref<void(TokenId, std::string_view)> on_token) const;

 private:
  /// The token at the start of the text and its size, or null.
  [[nodiscard]] std::pair<const AddedToken*, std::size_t> longest_at(std::string_view text) const;
  [[nodiscard]] std::size_t next_start(std::string_view text, std::size_t offset) const;

  // A trie, whose edges go from a node and a byte to a node.
  boost::unordered_flat_map<std::uint64_t, std::uint32_t> edges_;
  std::vector<const AddedToken*> ends_{nullptr};  // By node.
  std::string first_bytes_;
  std::array<bool, 256> is_first_byte_{};
};

}  // namespace hodcart::detail::text
