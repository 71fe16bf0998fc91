#pragma once

#include <hodcart/tokenizer.hpp>

namespace hodcart::detail::text {

struct Message {
  std::string_view role;
  std::string_view content;
  /// Whether its tokens are labels, if it is the assistant's.
  bool is_learned = true;
};

struct EncodedChat {
  std::vector<std::int32_t> ids;
  /// The ranges of `ids` that the model is to learn.
  std::vector<std::pair<std::size_t, std::size_t>> answers;
};

/// Writes chats out in a format, and encodes them. Any thread may use it.
class ChatEncoder {
 public:
  /// Throws Error if the tokenizer lacks a mark of the format's.
  ChatEncoder(Tokenizer tokenizer, ChatFormat format);

  /// Throws Error for an unknown role.
  [[nodiscard]] EncodedChat encode(std::vector<Message> messages, bool is_prompt) const;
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
