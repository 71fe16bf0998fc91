#pragma once

#include <c10/util/FunctionRef.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace hodcart::detail::text {

/// All that one tokenizer.json describes. Any thread may use it.
class Pipeline {
 public:
  /// Where an added token was cut from a text that had not been normalized.
  struct Mark {
    std::string_view text;
    std::size_t index;  // Among the ids.
  };
  struct Reading {
    /// Says whether this spelling of a special token is that token. By default none is.
    c10::function_ref<bool(std::string_view spelling)> takes_special{};
    /// False for a text that follows a token.
    bool is_first = true;
    std::vector<Mark>* marks = nullptr;
  };

  static std::shared_ptr<const Pipeline> read(std::string_view json);
  virtual ~Pipeline() = default;

  /// Appends a text's ids. Throws Error unless it is UTF-8.
  virtual void encode(std::string_view text, const Reading& reading,
                      std::vector<std::int32_t>& ids) const = 0;
  /// The same between the tokens of the template.
  virtual void encode_in_template(std::string_view text, const Reading& reading,
                                  std::vector<std::int32_t>& ids) const = 0;
  [[nodiscard]] virtual std::optional<std::int32_t> last_of_template() const = 0;
  [[nodiscard]] virtual std::string decode(std::span<const std::int32_t> ids,
                                           bool skips_special) const = 0;

  [[nodiscard]] virtual std::int64_t size() const = 0;
  [[nodiscard]] virtual std::optional<std::int32_t> id_of(std::string_view token) const = 0;
  /// Of the whole file.
  [[nodiscard]] virtual std::uint64_t digest() const = 0;
  /// Of the tokens alone. Stored positions have it, so it can never change.
  [[nodiscard]] virtual std::string vocabulary_digest() const = 0;
};

/// The end token that the files beside a tokenizer.json name.
std::optional<std::int32_t> read_end_token(const std::filesystem::path& folder,
                                           const Pipeline& pipeline);

}  // namespace hodcart::detail::text
