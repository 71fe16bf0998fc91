// chunk = length in 4 bytes, type in 4, data, CRC in 4
// tEXt  = keyword NUL text
// zTXt  = keyword NUL method deflated-text
// iTXt  = keyword NUL is-deflated method language NUL translation NUL text

#include "png_metadata.hpp"

#include <zlib.h>

#include <boost/algorithm/hex.hpp>
#include <boost/endian/conversion.hpp>
#include <string>

#include "orientation.hpp"

namespace hodcart::detail {
namespace {

std::string_view after(std::string_view text, char separator, int times = 1) {
  for (; times > 0; --times)
    text.remove_prefix(std::min(text.find(separator), text.size() - 1) + 1);
  return text;
}

std::string inflated_start(std::string_view deflated) {
  std::string text(1 << 18, '\0');
  uLongf size = text.size();
  uncompress(reinterpret_cast<Bytef*>(text.data()), &size,
             reinterpret_cast<const Bytef*>(deflated.data()), deflated.size());
  return text.erase(size);
}

std::string text_in(std::string_view type, std::string_view data) {
  data = after(data, '\0');
  if (type == "tEXt" || data.size() < 2) return std::string(data);
  if (type == "zTXt") return inflated_start(data.substr(1));
  const std::string_view text = after(data.substr(2), '\0', 2);
  return data[0] == 0 ? std::string(text) : inflated_start(text);
}

// ImageMagick's: an empty line, a name, a length, and lines of hexadecimal digits.
std::string raw_profile(std::string_view text) {
  std::string digits(after(text, '\n', 3));
  std::erase_if(digits, [](unsigned char letter) { return std::isxdigit(letter) == 0; });
  return boost::algorithm::unhex(digits.erase(digits.size() / 2 * 2));
}

}  // namespace

int png_orientation(std::string_view png) {
  using namespace std::string_view_literals;
  constexpr std::size_t frame = 12;
  std::string exif;
  std::string profile;
  std::string xmp;
  int texts_left = 8;  // Or a small file could inflate for long.
  for (std::size_t at = 8; at + frame <= png.size();) {
    const std::size_t length =
        boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(png.data() + at));
    const std::string_view type = png.substr(at + 4, 4);
    const std::string_view data = png.substr(at + 8, length);
    at += length + frame;
    if (type == "IEND") break;
    if (type == "eXIf") exif = data;
    if (type != "tEXt" && type != "zTXt" && type != "iTXt") continue;
    const auto is_named = [&](std::string_view keyword) {
      return data.starts_with(keyword) && texts_left-- > 0;
    };
    if (is_named("exif\0"sv)) exif = text_in(type, data);
    if (is_named("Raw profile type exif\0"sv) || is_named("Raw profile type APP1\0"sv))
      profile = raw_profile(text_in(type, data));
    if (is_named("XML:com.adobe.xmp\0"sv)) xmp = text_in(type, data);
  }
  return orientation_in(exif.empty() ? profile : exif, xmp);
}

}  // namespace hodcart::detail
