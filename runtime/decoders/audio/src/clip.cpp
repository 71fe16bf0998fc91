#include "clip.hpp"

#include <hodcart/detail/text.hpp>

namespace hodcart::detail::audio {
namespace {

/// What follows an ID3v2 tag, which some programs put before any format.
std::string_view without_tags(std::string_view bytes) {
  constexpr std::size_t header = 10;
  while (bytes.size() >= header && bytes.starts_with("ID3")) {
    std::size_t size = 0;
    for (const char byte : bytes.substr(6, 4)) size = size << 7U | (byte & 0x7F);
    const bool has_footer = (bytes[5] & 0x10) != 0;
    size += has_footer ? 2 * header : header;
    if (size >= bytes.size()) fail_damaged("it has a tag, but no sound");
    bytes.remove_prefix(size);
    bytes.remove_prefix(std::min(bytes.find_first_not_of('\0'), bytes.size()));
  }
  return bytes;
}

std::unique_ptr<Clip> open_by_content(std::string_view bytes, double max_seconds) {
  const auto has = [&](std::size_t offset, std::string_view magic) {
    return bytes.size() >= offset && bytes.substr(offset).starts_with(magic);
  };
  if ((has(0, "RIFF") && has(8, "WAVE")) || has(0, "fLaC") || has(0, "OggS"))
    return open_sound_file(bytes, max_seconds);
  const bool has_sync = bytes.size() > 1 && has(0, "\xff") && (bytes[1] & 0xE0) == 0xE0;
  if (has_sync && (bytes[1] & 0x06) != 0) return open_mp3(bytes);
  const std::string other = has_sync                     ? "AAC"
                            : has(4, "ftyp")             ? "MP4 or M4A"
                            : has(0, "\x1a\x45\xdf\xa3") ? "WebM"
                            : has(0, "FORM")             ? "AIFF"
                            : has(0, "NIST_1A") ? "SPHERE"
                                                : "begins with " + quote(bytes.substr(0, 12));
  fail_unsupported("it is not WAV, FLAC, Ogg or MP3, but ", other, "; convert it or remove it");
}

}  // namespace

std::unique_ptr<Clip> open_clip(std::string_view bytes, double max_seconds) {
  if (bytes.empty()) fail_damaged("it is an empty file");
  std::unique_ptr<Clip> clip = open_by_content(without_tags(bytes), max_seconds);
  if (clip->rate < 1000 || clip->rate > 768'000)
    fail_unsupported("it has ", clip->rate, " samples a second, and not 1,000 to 768,000");
  if (clip->length <= 0) fail_damaged("it has no samples");
  if (static_cast<double>(clip->length) > max_seconds * clip->rate)
    fail_unsupported("it is longer than max_seconds, ", number_text(max_seconds));
  return clip;
}

void refuse_length(std::int64_t claimed, std::string_view found) {
  fail_damaged("it is cut short or damaged: its header gives ", claimed, " samples, but it has ",
               found);
}

}  // namespace hodcart::detail::audio
