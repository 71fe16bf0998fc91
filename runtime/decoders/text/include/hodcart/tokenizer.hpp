#pragma once

// Text to tokens, with the ids that Hugging Face's `tokenizers` gives.

#include <hodcart/passes.hpp>
#include <map>

namespace hodcart {

namespace detail::text {
class Pipeline;
}

struct EncodeOptions {
  /// Whether the tokens of the tokenizer's template, such as [CLS] and [SEP], go around the text.
  bool add_special_tokens = true;
  /// Whether a special token's spelling in the text becomes that token. By default it stays text.
  bool parse_special_tokens = false;
};

struct DecodeOptions {
  bool skip_special_tokens = true;
};

/// Byte-level BPE, BPE with byte fallback, or WordPiece. Copies are cheap, and any thread may call
/// any method.
class Tokenizer {
 public:
  /// Reads a model's folder, or its tokenizer.json. Throws Error, with the name of any component
  /// that it does not know.
  explicit Tokenizer(const std::filesystem::path& path);

  /// Throws Error for text that is not UTF-8.
  [[nodiscard]] std::vector<std::int32_t> encode(std::string_view text,
                                                 const EncodeOptions& options = {}) const;
  /// Throws Error for an id that no token has.
  [[nodiscard]] std::string decode(std::span<const std::int32_t> ids,
                                   const DecodeOptions& options = {}) const;
  /// The same for a tensor of whole numbers with one dimension.
  [[nodiscard]] std::string decode(const at::Tensor& ids, const DecodeOptions& options = {}) const;

  /// One more than the largest id.
  [[nodiscard]] std::int64_t size() const;
  /// The id of a token as tokenizer.json spells it.
  [[nodiscard]] std::optional<std::int32_t> id_of(std::string_view token) const;
  /// The token that ends a document, where the folder names one.
  [[nodiscard]] std::optional<std::int32_t> end_token() const;

  /// \private
  [[nodiscard]] const detail::text::Pipeline& pipeline() const { return *pipeline_; }

 private:
  std::shared_ptr<const detail::text::Pipeline> pipeline_;
  std::optional<std::int32_t> end_token_;
};

/// Those of PassOptions, and the end token.
struct TokenizeOptions {
  /// By default the tokens are kept in the disk cache.
  std::filesystem::path cache{};
  std::string version{};
  OnError on_error = OnError::fail;
  std::int64_t max_skipped = 100;
  std::function<void(const SkippedExample&)> on_skip{};
  Progress progress{};
  std::optional<int> workers{};

  /// The token that ends each document, or "" for none. By default it is the tokenizer's own.
  std::optional<std::string> end_token{};
};

/// The same examples with the padded int64 field "tokens" in place of a field of text. It is a
/// stored pass, as `cached` is. Text that is not UTF-8 is a bad example.
[[nodiscard]] std::shared_ptr<Dataset> tokenized(const std::shared_ptr<const Dataset>& dataset,
                                                 const std::string& field,
                                                 const Tokenizer& tokenizer,
                                                 const TokenizeOptions& options = {});

/// How a chat is written out as one text. Whatever it spells in angle brackets is a mark, which
/// must be one of the tokenizer's added tokens.
struct ChatFormat {
  /// What goes around each message of a role.
  struct Role {
    std::string before{};
    std::string after{};
  };

  [[nodiscard]] static ChatFormat chatml();
  [[nodiscard]] static ChatFormat llama3();
  [[nodiscard]] static ChatFormat gemma();

  /// What precedes the first message.
  std::string start{};
  /// By name. The `after` of "assistant" holds the token that ends its turn.
  std::map<std::string, Role> roles{};
  /// Whether a message loses the white space at its ends.
  bool trims = false;
  /// Whether the system's message goes, untrimmed, inside the user's that follows it.
  bool system_joins_user = false;
  /// The system's message for a chat that begins without one.
  std::string default_system{};
  /// Spellings in angle brackets that are no marks, but text.
  std::vector<std::string> plain_marks{};
};

struct ChatMessage {
  std::string role;
  std::string content;
};

/// The same examples with "tokens" and "labels" in place of a list of messages, whose members are
/// "role" and "content", or "from" and "value". A label is -100, but for the assistant's messages
/// and the tokens that end them, unless their "weight" is 0. A chat with an unknown role, a call of
/// a tool, or no message to learn is a bad example.
[[nodiscard]] std::shared_ptr<Dataset> tokenized_chats(
    const std::shared_ptr<const Dataset>& dataset, const std::string& field,
    const Tokenizer& tokenizer, const ChatFormat& format, const PassOptions& options = {});

/// A chat's tokens, up to where the assistant's next message begins.
[[nodiscard]] std::vector<std::int32_t> chat_prompt(const std::vector<ChatMessage>& messages,
                                                    const Tokenizer& tokenizer,
                                                    const ChatFormat& format);

namespace detail {

/// What `tokenized` stores: the same examples, with "tokens" of uint16 if all ids fit, else int32.
std::shared_ptr<Dataset> with_narrow_tokens(const std::shared_ptr<const Dataset>& dataset,
                                            const std::string& field, const Tokenizer& tokenizer,
                                            const std::optional<std::string>& end_token,
                                            Extent extent);

}  // namespace detail
}  // namespace hodcart
