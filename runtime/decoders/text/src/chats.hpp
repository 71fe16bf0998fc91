#pragma once

#include <hodcart/tokenizer.hpp>

namespace hodcart::detail::text {

struct EncodedChat {
  std::vector<std::int32_t> ids;
  /// The places of the ids that the assistant says, each from one to before another.
  std::vector<std::pair<std::size_t, std::size_t>> answers;
};

/// Writes chats out in a format, and encodes them. Any thread may use it.
class ChatEncoder {
 public:
  using Messages = std::vector<std::pair<std::string_view, std::string_view>>;

  /// Throws Error if the tokenizer lacks a mark of the format's.
  ChatEncoder(Tokenizer tokenizer, ChatFormat format);

  /// For pairs of a role and a content. Throws Error for an unknown role.
  [[nodiscard]] EncodedChat encode(Messages messages, bool is_prompt) const;
  /// Of the format. Stored positions have it, so it can never change.
  [[nodiscard]] std::string digest() const;

 private:
  void check_marks(std::string_view text) const;
  [[nodiscard]] bool has_added_token(std::string_view text, bool is_whole) const;
  [[nodiscard]] const ChatFormat::Role& role_named(std::string_view spelt) const;

  Tokenizer tokenizer_;
  ChatFormat format_;
};

}  // namespace hodcart::detail::text
