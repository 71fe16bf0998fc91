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
    const char* place = start + (*start == ' ' ? 1 : 0);
    const Sort sort = take(place);
    if (sort == Sort::letter) return end_of_letters(place);
    if (sort == Sort::number || sort == Sort::other) return end_of_run(place, sort);
    return without_last_space(start, end_of_run(start, Sort::space));
  }

  [[nodiscard]] const char* end_of_llama_word(const char* start, int most_digits) const {
    if (*start == '\'') {
      if (const char* end = end_of_contraction(start + 1, /*any_case=*/true)) return end;
    }
    const char* place = start;
    const Sort first = take(place);
    if (first == Sort::letter) return end_of_letters(place);
    const char* next = place;
    if (first == Sort::number) {
      while (--most_digits > 0 && take(next) == Sort::number) place = next;
      return place;
    }
    const Sort second = take(next);
    if (second == Sort::letter && !is_line_end(*start)) return end_of_letters(next);
    if (first == Sort::other || (*start == ' ' && second == Sort::other)) {
      place = end_of_run(place, Sort::other);
      while (place < end_ && is_line_end(*place)) ++place;
      return place;
    }
    const char* end = end_of_run(place, Sort::space);
    for (place = end; place > start; --place) {
      if (is_line_end(place[-1])) return place;
    }
    return without_last_space(start, end);
  }

 private:
  [[gnu::always_inline]] Sort take(const char*& place) const {
    if (place == end_) return Sort::none;
    const char32_t code = next_character(place);
    return code < 0x10000 ? sorts_[code] : sort_of(Unicode::table().properties(code));
  }

  [[nodiscard]] const char* end_of_run(const char* place, Sort sort) const {
    for (const char* next = place; take(next) == sort;) place = next;
    return place;
  }

  // Eight bytes at a time, a word's end costs no guess of the processor's.
  [[nodiscard]] const char* end_of_letters(const char* place) const {
    constexpr std::uint64_t each = 0x0101010101010101;
    for (std::uint64_t bytes = 0; end_ - place >= 8; place += 8) {
      std::memcpy(&bytes, place, 8);
      const std::uint64_t lower = (bytes | 0x20 * each) & 0x7F * each;
      const std::uint64_t letters =
          (lower + (0x80 - 'a') * each) & ~(lower + (0x7F - 'z') * each) & ~bytes;
      if (const std::uint64_t others = ~letters & 0x80 * each; others != 0) {
        place += std::countr_zero(others) / 8;
        if (static_cast<std::uint8_t>(*place) < 0x80) return place;
        break;
      }
    }
    return end_of_run(place, Sort::letter);
  }

  /// The last space of several belongs to the word after them.
  [[nodiscard]] const char* without_last_space(const char* start, const char* end) const {
    const char* last = end - last_character({start, end}).size();
    return end == end_ || last == start ? end : last;
  }

  /// Null if there is none.
  [[nodiscard]] const char* end_of_contraction(const char* place, bool any_case) const {
    const auto letter = [&](int i) {
      return i < end_ - place ? place[i] | (any_case ? 0x20 : 0) : 0;
    };
    const int first = letter(0);
    if (first == 's' || first == 't' || first == 'm' || first == 'd') return place + 1;
    const int second = letter(1);
    if (((first == 'r' || first == 'v') && second == 'e') || (first == 'l' && second == 'l'))
      return place + 2;
    // The long s is one more case of s.
    return any_case && std::string_view(place, end_).starts_with("\u017F") ? place + 2 : nullptr;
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
