#pragma once

#include <hodcart/example.hpp>

#include "chats.hpp"

namespace hodcart::detail::text {

/// The fields in which a dataset has the members of its chats' messages.
class ChatFields {
 public:
  /// Throws Error unless `chat` names a list of messages.
  ChatFields(const Dataset& dataset, const std::string& chat);

  /// Those of the messages' members, whether they are read or not.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

  /// The messages are views of the example, or of `joined` where a content has several parts.
  /// Throws Error for a chat that cannot be written out whole.
  [[nodiscard]] std::vector<Message> read(const Example& example,
                                          std::vector<std::string>& joined) const;

 private:
  void refuse_tool_calls(const Example& example) const;
  [[nodiscard]] std::vector<std::string> joined_parts(const Example& example) const;

  std::vector<std::string> names_;
  std::string roles_;
  std::string contents_;
  bool has_parts_ = false;
  std::optional<std::string> part_types_;
  std::optional<std::string> weights_;
  std::vector<std::string> tool_calls_;
};

/// The first of these fields that the dataset has. Throws Error unless it is of that kind.
std::string text_field_among(const Dataset& dataset, const std::vector<std::string>& names,
                             bool is_list);

}  // namespace hodcart::detail::text
