#pragma once

// Characters as Hugging Face's tokenizers knows them, whatever Unicode this system's libraries
// have. Every text here is valid UTF-8.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hodcart::detail::text {

inline constexpr std::array<std::string_view, 29> category_names{
    "Cn", "Cc", "Cf", "Co", "Lu", "Ll", "Lt", "Lm", "Lo", "Nd", "Nl", "No", "Mn", "Mc", "Me",
    "Pc", "Pd", "Ps", "Pe", "Pi", "Pf", "Po", "Sm", "Sc", "Sk", "So", "Zs", "Zl", "Zp"};

enum Property : std::uint32_t {
  category_bits = 31,  // An index in category_names.
  white_space = 1U << 5U,
  word_character = 1U << 6U,
  numeric = 1U << 7U,
  punctuation = 1U << 8U,
  bert_control = 1U << 9U,
  bert_accent = 1U << 10U,
  combining_mark = 1U << 11U,
  joins_previous = 1U << 12U,  // It may compose or change places with the character before it.
  composition_base = 1U << 13U,
  changes_in_nfc = 1U << 14U,
  changes_in_nfd = 1U << 15U,
  changes_in_nfkc = 1U << 16U,
  changes_in_nfkd = 1U << 17U,
  has_lowercase = 1U << 18U,
};

/// The characters from `first` up to the next run's.
struct CharacterRun {
  char32_t first;
  std::uint32_t properties;
  std::int32_t to_lowercase;
};

class Unicode {
 public:
  static const Unicode& table();

  [[nodiscard]] std::uint32_t properties(char32_t code) const {
    return code < basic_plane_.size() ? basic_plane_[code] : run_of(code).properties;
  }
  [[nodiscard]] bool has(char32_t code, std::uint32_t any_of) const {
    return (properties(code) & any_of) != 0;
  }
  [[nodiscard]] const CharacterRun& run_of(char32_t code) const;
  [[nodiscard]] const std::vector<CharacterRun>& runs() const { return runs_; }

 private:
  Unicode();

  std::vector<CharacterRun> runs_;
  std::vector<std::uint32_t> basic_plane_;
};

inline bool is_continuation(char byte) { return (static_cast<std::uint8_t>(byte) & 0xC0U) == 0x80; }

/// Reads the character at `cursor`, and moves past it.
inline char32_t next_character(const char*& cursor) {
  const char32_t lead = static_cast<std::uint8_t>(*cursor++);
  if (lead < 0x80) return lead;
  const auto tail = [&] { return static_cast<std::uint8_t>(*cursor++) & 0x3FU; };
  const char32_t two = lead << 6U | tail();
  if (lead < 0xE0) return two & 0x7FFU;
  const char32_t three = two << 6U | tail();
  return lead < 0xF0 ? three & 0xFFFFU : (three << 6U | tail()) & 0x1FFFFFU;
}

/// Calls `use` with each character's code and bytes.
template <class Use>
void for_each_character(std::string_view text, Use use) {
  for (const char *cursor = text.data(), *end = cursor + text.size(); cursor < end;) {
    const char* start = cursor;
    const char32_t code = next_character(cursor);
    use(code, std::string_view(start, cursor));
  }
}

/// These three are for a text that is not empty.
inline std::string_view first_character(std::string_view text) {
  std::size_t size = 1;
  while (size < text.size() && is_continuation(text[size])) ++size;
  return text.substr(0, size);
}
inline std::string_view last_character(std::string_view text) {
  std::size_t start = text.size() - 1;
  while (is_continuation(text[start])) --start;
  return text.substr(start);
}
inline char32_t code_of(std::string_view character) {
  const char* cursor = character.data();
  return next_character(cursor);
}

void append_character(char32_t code, std::string& out);

inline bool is_white_space(char32_t code) { return Unicode::table().has(code, white_space); }
std::string_view without_leading(std::string_view text, bool (*is_cut)(char32_t));
std::string_view without_trailing(std::string_view text, bool (*is_cut)(char32_t));

/// Appends the text in the normal form that this property of `changes_in_` names.
void append_normalized(std::string_view text, Property form, std::string& out);

/// Byte-level BPE spells each byte as a printable character.
char32_t character_for_byte(std::uint8_t byte);
/// Negative for a character that spells no byte.
int byte_for_character(char32_t code);

/// Throws Error unless any bytes are UTF-8.
void check_utf8(std::string_view bytes);
/// Any bytes, with U+FFFD for each longest stretch that begins a character and does not end it.
std::string repaired_utf8(std::string_view bytes);

}  // namespace hodcart::detail::text
