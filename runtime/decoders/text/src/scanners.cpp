#include "scanners.hpp"

#include <bit>
#include <cstring>

#include "unicode.hpp"

namespace hodcart::detail::text {
namespace {

constexpr std::string_view llama3_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|)"
    R"(\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view qwen_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|)"
    R"(\s*[\r\n]+|\s+(?!\S)|\s+)";

enum class Sort : std::uint8_t { letter, number, space, other, none };

Sort sort_of(std::uint32_t properties) {
  if ((properties & white_space) != 0) return Sort::space;
  const char group = category_names[properties & category_bits][0];
  return group == 'L' ? Sort::letter : group == 'N' ? Sort::number : Sort::other;
}

const std::vector<Sort>& basic_sorts() {
  static const auto& sorts = *[] {  // Workers may outlive the statics.
    auto* made = new std::vector<Sort>(0x10000);
    for (char32_t code = 0; code < made->size(); ++code)
      (*made)[code] = sort_of(Unicode::table().properties(code));
    return made;
  }();
  return sorts;
}

bool is_line_end(char byte) { return byte == '\n' || byte == '\r'; }

/// Each `end_of_` method takes where something starts, and gives where it ends.
class Scanner {
 public:
  explicit Scanner(std::string_view text)
      : end_(text.data() + text.size()), sorts_(basic_sorts().data()) {}

  [[nodiscard]] const char* end_of_gpt2_word(const char* start) const {
    if (*start == '\'') {
      if (const char* end = end_of_contraction(start + 1, /*any_case=*/false)) return end;
    }
    const char* cursor = start + (*start == ' ' ? 1 : 0);
    const Sort sort = take(cursor);
    if (sort == Sort::letter) return end_of_letters(cursor);
    if (sort == Sort::number || sort == Sort::other) return end_of_run(cursor, sort);
    return without_last_space(start, end_of_run(start, Sort::space));
  }

  [[nodiscard]] const char* end_of_llama_word(const char* start, int most_digits) const {
    if (*start == '\'') {
      if (const char* end = end_of_contraction(start + 1, /*any_case=*/true)) return end;
    }
    const char* cursor = start;
    const Sort first = take(cursor);
    if (first == Sort::letter) return end_of_letters(cursor);
    const char* next = cursor;
    if (first == Sort::number) {
      for (int digits = 1; digits < most_digits && take(next) == Sort::number; ++digits)
        cursor = next;
      return cursor;
    }
    const Sort second = take(next);
    if (second == Sort::letter && !is_line_end(*start)) return end_of_letters(next);
    if (first == Sort::other || (*start == ' ' && second == Sort::other)) {
      cursor = end_of_run(cursor, Sort::other);
      while (cursor < end_ && is_line_end(*cursor)) ++cursor;
      return cursor;
    }
    const char* end = end_of_run(cursor, Sort::space);
    for (cursor = end; cursor > start; --cursor) {
      if (is_line_end(cursor[-1])) return cursor;
    }
    return without_last_space(start, end);
  }

 private:
  [[gnu::always_inline]] Sort take(const char*& cursor) const {
    if (cursor == end_) return Sort::none;
    const char32_t code = next_character(cursor);
    return code < 0x10000 ? sorts_[code] : sort_of(Unicode::table().properties(code));
  }

  [[nodiscard]] const char* end_of_run(const char* cursor, Sort sort) const {
    for (const char* next = cursor; take(next) == sort;) cursor = next;
    return cursor;
  }

  // Eight bytes at a time, a word's end costs no guess of the processor's.
  [[nodiscard]] const char* end_of_letters(const char* cursor) const {
    constexpr std::uint64_t each = 0x0101010101010101;
    for (std::uint64_t bytes = 0; end_ - cursor >= 8; cursor += 8) {
      std::memcpy(&bytes, cursor, 8);
      const std::uint64_t lower = (bytes | 0x20 * each) & 0x7F * each;
      const std::uint64_t letters =
          (lower + (0x80 - 'a') * each) & ~(lower + (0x7F - 'z') * each) & ~bytes;
      if (const std::uint64_t others = ~letters & 0x80 * each; others != 0) {
        cursor += std::countr_zero(others) / 8;
        if (static_cast<std::uint8_t>(*cursor) < 0x80) return cursor;
        break;
      }
    }
    return end_of_run(cursor, Sort::letter);
  }

  /// The last space of several belongs to the word after them.
  [[nodiscard]] const char* without_last_space(const char* start, const char* end) const {
    const char* last = end - last_character({start, end}).size();
    return end == end_ || last == start ? end : last;
  }

  /// Null if there is none.
  [[nodiscard]] const char* end_of_contraction(const char* cursor, bool any_case) const {
    const auto letter = [&](int i) {
      return i < end_ - cursor ? cursor[i] | (any_case ? 0x20 : 0) : 0;
    };
    const int first = letter(0);
    if (first == 's' || first == 't' || first == 'm' || first == 'd') return cursor + 1;
    const int second = letter(1);
    if (((first == 'r' || first == 'v') && second == 'e') || (first == 'l' && second == 'l'))
      return cursor + 2;
    // The long s is one more case of s.
    return any_case && std::string_view(cursor, end_).starts_with("\u017F") ? cursor + 2 : nullptr;
  }

  const char* end_;
  const Sort* sorts_;
};

template <class EndOfWord>
Matcher scanning(EndOfWord end_of_word) {
  return [end_of_word](std::string_view text, Pieces& words) {
    const Scanner scanner(text);
    for (const char *start = text.data(), *end = start + text.size(); start < end;) {
      const char* next = end_of_word(scanner, start);
      words.emplace_back(start, next - start);
      start = next;
    }
  };
}

}  // namespace

Matcher scanner_for(std::string_view pattern) {
  if (pattern == gpt2_pattern) {
    return scanning(
        [](const Scanner& scanner, const char* start) { return scanner.end_of_gpt2_word(start); });
  }
  if (pattern != llama3_pattern && pattern != qwen_pattern) return {};
  return scanning(
      [digits = pattern == qwen_pattern ? 1 : 3](const Scanner& scanner, const char* start) {
        return scanner.end_of_llama_word(start, digits);
      });
}

}  // namespace hodcart::detail::text
