#include "chats.hpp"

#include <hodcart/detail/hashing.hpp>

#include "pipeline.hpp"
#include "unicode.hpp"

namespace hodcart {
namespace detail::text {
namespace {

/// Templates trim as Python does.
bool is_python_space(char32_t code) {
  return is_white_space(code) || (code >= 0x1C && code < 0x20);
}

/// A chat as one text, and where its messages lie.
struct WrittenChat {
  struct Content {
    std::size_t begin;
    std::size_t end;
    bool is_answer;
  };

  void add_content(std::string_view content, bool trims, bool is_answer) {
    check_utf8(content);
    if (trims)
      content = without_trailing(without_leading(content, is_python_space), is_python_space);
    contents.push_back({text.size(), text.size() + content.size(), is_answer});
    text += content;
  }

  /// Whether these bytes are the format's own, and no part of a message.
  [[nodiscard]] bool is_of_format(std::string_view part) const {
    const std::less<> precedes;
    if (precedes(part.data(), text.data()) || !precedes(part.data(), text.data() + text.size()))
      return false;
    const auto begin = static_cast<std::size_t>(part.data() - text.data());
    const auto next = std::ranges::upper_bound(contents, begin, {}, &Content::end);
    return next == contents.end() || begin + part.size() <= next->begin;
  }

  std::string text;
  std::vector<Content> contents;
};

std::pair<std::size_t, std::size_t> find_answer(const WrittenChat& chat,
                                                const WrittenChat::Content& answer,
                                                const std::vector<Pipeline::Mark>& marks,
                                                const std::vector<std::int32_t>& ids,
                                                const Pipeline& pipeline) {
  const auto end_of = [&](const Pipeline::Mark& mark) -> std::size_t {
    return mark.text.data() + mark.text.size() - chat.text.data();
  };
  const auto closing = std::ranges::upper_bound(marks, answer.end, {}, end_of);
  if (closing == marks.end()) fail("the token that ends the assistant's turn is not found");

  // The header may share a token with the answer. That token, and all after it, is the answer's.
  const auto opening = std::ranges::upper_bound(marks, answer.begin, {}, end_of);
  const bool is_first = opening == marks.begin();
  const std::size_t start = is_first ? 0 : end_of(opening[-1]);
  const std::size_t first_id = is_first ? 0 : opening[-1].index + 1;
  std::vector<std::int32_t> header;
  pipeline.encode(std::string_view(chat.text).substr(start, answer.begin - start),
                  {.is_first = is_first}, header);
  const auto own = std::span(ids).subspan(first_id, closing->index - first_id);
  return {first_id + (std::ranges::mismatch(header, own).in1 - header.begin()), closing->index + 1};
}

ChatFormat format_with(std::string_view before_role, std::string_view after_role,
                       const std::string& after) {
  ChatFormat format;
  for (const char* role : {"system", "user", "assistant"})
    format.roles[role] = {concat(before_role, role, after_role), after};
  return format;
}

}  // namespace

ChatEncoder::ChatEncoder(Tokenizer tokenizer, ChatFormat format)
    : tokenizer_(std::move(tokenizer)), format_(std::move(format)) {
  check_marks(format_.start);
  for (const auto& [name, role] : format_.roles) {
    check_marks(role.before);
    check_marks(role.after);
  }
  const auto assistant = format_.roles.find("assistant");
  if (assistant == format_.roles.end() ||
      !has_added_token(assistant->second.after, /*is_whole=*/false)) {
    fail(R"(a chat format needs the role "assistant", with a token that ends its turn in `after`)");
  }
}

bool ChatEncoder::has_added_token(std::string_view text, bool is_whole) const {
  std::vector<Pipeline::Mark> marks;
  std::vector<std::int32_t> ids;
  const auto always = [](std::string_view) { return true; };
  tokenizer_.pipeline().encode(text, {.takes_special = always, .marks = &marks}, ids);
  return !marks.empty() && (!is_whole || ids.size() == 1);
}

void ChatEncoder::check_marks(std::string_view text) const {
  for (std::size_t start = 0; (start = text.find('<', start)) != std::string_view::npos; ++start) {
    const std::size_t end = text.find_first_of("<> \n", start + 1);
    if (end == std::string_view::npos || text[end] != '>') continue;
    const std::string_view mark = text.substr(start, end + 1 - start);
    if (std::ranges::count(format_.plain_marks, mark) == 0 &&
        !has_added_token(mark, /*is_whole=*/true)) {
      fail("the chat format has the mark ", quote(mark),
           ", which is not among the tokenizer's added tokens; take the format that the model was "
           "made for or, if the mark is text, list it in `plain_marks`");
    }
  }
}

const ChatFormat::Role& ChatEncoder::role_named(std::string_view spelt) const {
  auto role = format_.roles.find(std::string(spelt));
  if (role != format_.roles.end()) return role->second;
  const std::string name = lowered(spelt);
  role = format_.roles.find(name);
  if (role == format_.roles.end() && name == "human") role = format_.roles.find("user");
  if (role == format_.roles.end() && (name == "gpt" || name == "model"))
    role = format_.roles.find("assistant");
  if (role == format_.roles.end())
    fail_damaged("the chat has the role ", quote(spelt), ", which its format's `roles` lack");
  return role->second;
}

EncodedChat ChatEncoder::encode(std::vector<Message> messages, bool is_prompt) const {
  const auto is_system = [](const Message& message) { return lowered(message.role) == "system"; };
  if (!format_.default_system.empty() && (messages.empty() || !is_system(messages[0])))
    messages.insert(messages.begin(), {"system", format_.default_system});
  const ChatFormat::Role& assistant = role_named("assistant");
  WrittenChat chat{format_.start, {}};
  for (std::size_t i = 0; i < messages.size(); ++i) {
    const ChatFormat::Role* role = &role_named(messages[i].role);
    if (format_.system_joins_user && is_system(messages[i])) {
      const ChatFormat::Role& user = role_named("user");
      if (i + 1 == messages.size() || &role_named(messages[i + 1].role) != &user)
        fail_damaged("in this format a message of the user's must follow the system's");
      chat.text.append(user.before).append(role->before);
      chat.add_content(messages[i].content, /*trims=*/false, /*is_answer=*/false);
      chat.text += role->after;
      role = &user;
      ++i;
    } else {
      chat.text += role->before;
    }
    const bool is_answer = role == &assistant && messages[i].is_learned;
    chat.add_content(messages[i].content, format_.trims, is_answer);
    chat.text += role->after;
  }
  if (is_prompt) chat.text += assistant.before;

  EncodedChat encoded;
  std::vector<Pipeline::Mark> marks;
  const auto is_of_format = [&](std::string_view part) { return chat.is_of_format(part); };
  const Pipeline& pipeline = tokenizer_.pipeline();
  pipeline.encode(chat.text, {.takes_special = is_of_format, .marks = &marks}, encoded.ids);
  for (const WrittenChat::Content& content : chat.contents) {
    if (content.is_answer)
      encoded.answers.push_back(find_answer(chat, content, marks, encoded.ids, pipeline));
  }
  return encoded;
}

std::string ChatEncoder::digest() const {
  Hasher hasher;
  hasher.add(format_.start, format_.trims, format_.system_joins_user, format_.default_system);
  for (const auto& [name, role] : format_.roles) hasher.add(name, role.before, role.after);
  return hasher.text();
}

}  // namespace detail::text

ChatFormat ChatFormat::chatml() {
  return detail::text::format_with("<|im_start|>", "\n", "<|im_end|>\n");
}

ChatFormat ChatFormat::llama3() {
  ChatFormat format =
      detail::text::format_with("<|start_header_id|>", "<|end_header_id|>\n\n", "<|eot_id|>");
  format.start = "<|begin_of_text|>";
  format.trims = true;
  return format;
}

ChatFormat ChatFormat::gemma() {
  return {.start = "<bos>",
          .roles = {{"system", {"", "\n\n"}},
                    {"user", {"<start_of_turn>user\n", "<end_of_turn>\n"}},
                    {"assistant", {"<start_of_turn>model\n", "<end_of_turn>\n"}}},
          .trims = true,
          .system_joins_user = true};
}

std::vector<std::int32_t> chat_prompt(const std::vector<ChatMessage>& messages,
                                      const Tokenizer& tokenizer, const ChatFormat& format) {
  std::vector<detail::text::Message> views;
  views.reserve(messages.size());
  for (const auto& [role, content] : messages) views.push_back({role, content});
  return detail::text::ChatEncoder(tokenizer, format).encode(views, /*is_prompt=*/true).ids;
}

}  // namespace hodcart
