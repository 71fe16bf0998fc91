#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string_view>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace hodcart::detail {

/// Finds a few letters in a text, 64 bytes at a time.
template <std::size_t Count>
class ByteFinder {
 public:
  ByteFinder(std::string_view text, const std::array<char, Count>& letters)
      : text_(text), letters_(letters) {
    load(0);
  }

  /// The offset of the first at or after `at`, or the text's size.
  std::size_t next(std::size_t at) {
    if (at - base_ < width) {
      if (const std::uint64_t rest = mask_ >> (at - base_); rest != 0)
        return at + std::countr_zero(rest);
      at = base_ + width;
    }
    for (; at < text_.size(); at += width) {
      load(at);
      if (mask_ != 0) return at + std::countr_zero(mask_);
    }
    return text_.size();
  }

 private:
  static constexpr std::size_t width = 64;

  void load(std::size_t at) {
    base_ = at;
    mask_ = 0;
#ifdef __SSE2__
    if (at + width <= text_.size()) {
      for (std::size_t i = 0; i < width; i += sizeof(__m128i)) {
        const __m128i bytes =
            _mm_loadu_si128(reinterpret_cast<const __m128i*>(text_.data() + at + i));
        __m128i hits = _mm_setzero_si128();
        for (const char letter : letters_)
          hits = _mm_or_si128(hits, _mm_cmpeq_epi8(bytes, _mm_set1_epi8(letter)));
        mask_ |= static_cast<std::uint64_t>(_mm_movemask_epi8(hits)) << i;
      }
      return;
    }
#endif
    for (std::size_t i = 0; i < std::min(width, text_.size() - at); ++i) {
      bool is_hit = false;
      for (const char letter : letters_) is_hit |= text_[at + i] == letter;
      mask_ |= std::uint64_t{is_hit} << i;
    }
  }

  std::string_view text_;
  std::array<char, Count> letters_;
  std::size_t base_ = 0;
  std::uint64_t mask_ = 0;  // Of the bytes from `base_` on.
};

inline std::int64_t count_of(char letter, std::string_view text) {
  constexpr std::size_t stretch = 240;  // A count of one byte is vectorised sixteen at a time.
  std::int64_t count = 0;
  for (std::size_t start = 0; start < text.size(); start += stretch) {
    std::uint8_t hits = 0;
    for (const char own : text.substr(start, stretch)) hits += own == letter ? 1 : 0;
    count += hits;
  }
  return count;
}

/// A carriage return ends a line too, unless a line feed follows.
inline std::int64_t line_ends_in(std::string_view text) {
  std::int64_t count = count_of('\n', text);
  for (std::size_t at = text.find('\r'); at != text.npos; at = text.find('\r', at + 1)) {
    count += text.substr(at + 1).starts_with('\n') ? 0 : 1;
  }
  return count;
}

/// The bytes up to the end of the last line that is surely whole, since a line feed may follow.
inline std::size_t whole_lines_in(std::string_view text) {
  if (text.ends_with('\r')) text.remove_suffix(1);
  return text.find_last_of("\r\n") + 1;
}

}  // namespace hodcart::detail
