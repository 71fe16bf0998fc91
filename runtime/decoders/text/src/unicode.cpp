#include "unicode.hpp"

#include <simdjson.h>
#include <utf8proc.h>

#include <algorithm>
#include <hodcart/detail/text.hpp>

namespace hodcart::detail::text {
namespace {

// NOLINTNEXTLINE(modernize-avoid-c-arrays): the generated file decides the size.
constexpr CharacterRun generated_runs[]{
#include "unicode_table.inc"
};

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

// Unicode never changes the forms of characters that it has assigned, so any utf8proc agrees with
// Hugging Face on these. Its own ordering of marks would take quadratic time.
void append_normalized_run(std::string_view run, Property form,
                           std::vector<utf8proc_int32_t>& codes, std::string& out) {
  const bool is_compatible = form == changes_in_nfkc || form == changes_in_nfkd;
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (is_compatible ? UTF8PROC_COMPAT : 0));
  codes.clear();
  for_each_character(run, [&](char32_t code, std::string_view) {
    std::array<utf8proc_int32_t, 18> parts{};  // U+FDFA has that many.
    const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(),
                                               parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  });
  for (auto marks = codes.begin(); marks != codes.end();) {
    const auto end = std::ranges::find(marks, codes.end(), 0, combining_class);
    if (end - marks > 1) std::ranges::stable_sort(marks, end, {}, combining_class);
    marks = end == codes.end() ? end : end + 1;
  }
  if (form == changes_in_nfc || form == changes_in_nfkc) {
    codes.resize(utf8proc_normalize_utf32(
        codes.data(), std::ssize(codes),
        static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE)));
  }
  for (const utf8proc_int32_t code : codes) append_character(code, out);
}

bool spells_itself(char32_t byte) {
  return (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte < 0x100 && byte != 0xAD);
}

/// How many bytes can begin a character, and whether they end it.
std::pair<std::size_t, bool> valid_start(std::string_view bytes) {
  const auto lead = static_cast<std::uint8_t>(bytes[0]);
  if (lead < 0xC2 || lead > 0xF4) return {1, lead < 0x80};
  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  const std::uint8_t least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const std::uint8_t most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  if (bytes.size() < 2) return {1, false};
  if (const auto second = static_cast<std::uint8_t>(bytes[1]); second < least || second > most)
    return {1, false};
  std::size_t count = 2;
  while (count < std::min(size, bytes.size()) && is_continuation(bytes[count])) ++count;
  return {count, count == size};
}

}  // namespace

Unicode::Unicode() : runs_(std::begin(generated_runs), std::end(generated_runs)) {
  constexpr char32_t plane = 0x10000;
  basic_plane_.reserve(plane);
  for (auto run = runs_.begin(); run->first < plane; ++run)
    basic_plane_.resize(std::min(run[1].first, plane), run->properties);
}

const Unicode& Unicode::table() {
  static const Unicode& unicode = *new Unicode();  // Workers may outlive the statics.
  return unicode;
}

const CharacterRun& Unicode::run_of(char32_t code) const {
  return *--std::ranges::upper_bound(runs_, code, {}, &CharacterRun::first);
}

void append_character(char32_t code, std::string& out) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  out.append(reinterpret_cast<const char*>(bytes.data()), size);
}

std::string_view without_leading(std::string_view text, bool (*is_cut)(char32_t)) {
  while (!text.empty() && is_cut(code_of(text))) text.remove_prefix(first_character(text).size());
  return text;
}

std::string_view without_trailing(std::string_view text, bool (*is_cut)(char32_t)) {
  while (!text.empty() && is_cut(code_of(last_character(text))))
    text.remove_suffix(last_character(text).size());
  return text;
}

void append_normalized(std::string_view text, Property form, std::string& out) {
  const Unicode& unicode = Unicode::table();
  const std::uint32_t unstable = form | joins_previous;
  std::vector<utf8proc_int32_t> codes;
  const char* copied = text.data();
  const char* end = copied + text.size();
  for (const char* cursor = copied; cursor < end;) {
    const char* start = cursor;
    if (!unicode.has(next_character(cursor), unstable)) continue;
    if (start > copied) {
      const std::string_view before = last_character({copied, start});
      if (unicode.has(code_of(before), composition_base | changes_in_nfd)) start -= before.size();
    }
    for (const char* next = cursor; next < end && unicode.has(next_character(next), unstable);)
      cursor = next;
    out.append(copied, start);
    append_normalized_run({start, cursor}, form, codes, out);
    copied = cursor;
  }
  out.append(copied, end);
}

char32_t character_for_byte(std::uint8_t byte) {
  if (spells_itself(byte)) return byte;
  return byte <= 0x20 ? 0x100 + byte : byte == 0xAD ? 0x143 : 0x121 + (byte - 0x7F);
}

int byte_for_character(char32_t code) {
  const auto number = static_cast<int>(code);
  if (code < 0x100 || code > 0x143) return spells_itself(code) ? number : -1;
  return code <= 0x120 ? number - 0x100 : code == 0x143 ? 0xAD : 0x7F + (number - 0x121);
}

void check_utf8(std::string_view bytes) {
  if (bytes.empty() || simdjson::validate_utf8(bytes.data(), bytes.size())) return;
  std::size_t cursor = 0;
  while (valid_start(bytes.substr(cursor)).second)
    cursor += valid_start(bytes.substr(cursor)).first;
  fail_damaged("the text is not UTF-8 at byte ", cursor, ": ", quote(bytes.substr(cursor, 16)));
}

std::string repaired_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const auto [size, is_whole] = valid_start(bytes);
    text += is_whole ? bytes.substr(0, size) : "\uFFFD";
    bytes.remove_prefix(size);
  }
  return text;
}

}  // namespace hodcart::detail::text
