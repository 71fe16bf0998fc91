// file = "P" kind, width, height, [highest level], one space, samples
// The kinds 1, 2 and 3 are bits, grey and RGB as text, and 4, 5 and 6 the same as bytes.

#include "formats.hpp"

namespace hodcart::detail {
namespace {

class NetpbmReader {
 public:
  explicit NetpbmReader(std::string_view bytes) : kind_(bytes[1] - '0'), rest_(bytes.substr(2)) {}

  std::unique_ptr<OpenedImage> read_image(std::int64_t max_pixels) {
    const bool has_bits = kind_ % 3 == 1;
    const int samples = kind_ % 3 == 0 ? 3 : 1;
    const int width = number();
    const int height = number();
    const int highest = has_bits ? 1 : number();
    check_pixel_count(width, height, max_pixels);
    if (highest < 1 || highest > 65535)
      fail_damaged("it is a damaged PPM: its highest level is ", highest);
    if (kind_ > 3) static_cast<void>(byte());
    if (std::int64_t{width} * height / 8 > std::ssize(rest_)) refuse_cut();

    const Pixels pixels({0, width}, {0, height});
    std::uint8_t* out = pixels.bytes.get();
    int bits = 0;
    const auto sample = [&](int x) {
      if (kind_ == 1) return skip_spaces(), 1 - (byte() - '0');
      if (kind_ <= 3) return number();
      if (kind_ == 4) return 1 - ((bits = x % 8 == 0 ? byte() : bits << 1) >> 7 & 1);
      const int first = byte();
      return highest > 255 ? first << 8 | byte() : first;
    };
    for (int y = 0; y < height; ++y) {
      for (int i = 0; i < width * samples; ++i) {
        const int level = sample(i);
        if (level < 0 || level > highest)
          fail_damaged("it is a damaged PPM: it has a level outside 0 to ", highest);
        out = std::fill_n(out, 3 / samples, (level * 255 + highest / 2) / highest);
      }
    }
    return decoded_image(pixels, 1);
  }

 private:
  [[noreturn]] static void refuse_cut() { fail_damaged("it is a PPM that is cut short"); }

  int byte() {
    if (rest_.empty()) refuse_cut();
    return static_cast<std::uint8_t>(std::exchange(rest_, rest_.substr(1)).front());
  }

  void skip_spaces() {
    const auto skip_to = [&](std::size_t place) {
      rest_.remove_prefix(std::min(place, rest_.size()));
    };
    while (skip_to(rest_.find_first_not_of(" \t\r\n\v\f")), rest_.starts_with('#'))
      skip_to(rest_.find_first_of("\r\n"));
    if (rest_.empty()) refuse_cut();
  }

  int number() {
    skip_spaces();
    const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("-0123456789"));
    const std::optional<int> value = parsed_as<int>(digits);
    if (!value) fail_damaged("it is a damaged PPM: ", quote(rest_.substr(0, 12)), " is no number");
    rest_.remove_prefix(digits.size());
    return *value;
  }

  int kind_;
  std::string_view rest_;
};

}  // namespace

std::unique_ptr<OpenedImage> open_netpbm(std::string_view bytes, std::int64_t max_pixels) {
  return NetpbmReader(bytes).read_image(max_pixels);
}

}  // namespace hodcart::detail
