// BMP and the Netpbm formats have no library of their own. The general ones either make up the
// pixels of a file that is cut, or bring a hundred other formats along.
//
// bmp  = "BM", size, reserved, offset of the pixels, info, [three masks], palette, pixels
// info = its own size, width, height, planes, bits a pixel, [compression, ..., colours used, ...]

#include <bit>

#include "formats.hpp"

namespace hodcart::detail {
namespace {

class BmpReader {
 public:
  explicit BmpReader(std::string_view bytes) : bytes_(bytes) {}

  std::unique_ptr<OpenedImage> read_image(std::int64_t max_pixels, bool is_mask) {
    constexpr std::size_t info = 14;
    const std::size_t info_size = number(info, 4);
    const bool is_oldest = info_size == 12;
    const std::int64_t width =
        is_oldest ? std::int64_t{number(18, 2)} : static_cast<std::int32_t>(number(18, 4));
    const std::int64_t height =
        is_oldest ? std::int64_t{number(20, 2)} : static_cast<std::int32_t>(number(22, 4));
    check_pixel_count(width, std::abs(height), max_pixels);
    bits_ = number(is_oldest ? 24 : 28, 2);
    const std::uint32_t compression = info_size < 20 ? plain : number(30, 4);
    const bool is_known =
        compression == plain ? (std::has_single_bit(bits_) && bits_ <= 32) || bits_ == 24
        : compression == masked
            ? bits_ == 16 || bits_ == 24 || bits_ == 32
            : (compression == runs_of_8 && bits_ == 8) || (compression == runs_of_4 && bits_ == 4);
    if (!is_known)
      fail_unsupported("it is a kind of BMP that cannot be read, with ", bits_,
                       " bits a pixel and compression ", compression);

    if (bits_ == 16) masks_ = {0x7c00, 0x3e0, 0x1f};
    if (compression == masked) masks_ = {number(54, 4), number(58, 4), number(62, 4)};
    const std::size_t used = info_size < 36 ? 0 : number(46, 4);
    const std::size_t colours =
        bits_ > 8 ? 0 : std::min<std::size_t>(used == 0 ? palette_.size() : used, 1U << bits_);
    const std::size_t entry = is_oldest ? 3 : 4;
    for (std::size_t i = 0; i < colours; ++i) palette_[i] = number(info + info_size + i * entry, 3);
    for (std::uint32_t i = 0; is_mask && i < palette_.size(); ++i) palette_[i] = i * 0x010101;
    if (is_mask && bits_ == 16) refuse_coloured_mask();
    // Some writers leave the palette out of the offset.
    const std::size_t start =
        number(10, 4) <= info + info_size ? info + info_size + colours * entry : number(10, 4);

    is_top_down_ = height < 0;
    const bool has_runs = compression == runs_of_8 || compression == runs_of_4;
    const std::size_t stride = (width * bits_ + 31) / 32 * 4;
    if (!has_runs)
      static_cast<void>(
          number(start + (std::abs(height) - 1) * stride + (width * bits_ - 1) / 8, 1));
    pixels_ = Pixels({0, static_cast<int>(width)}, {0, static_cast<int>(std::abs(height))});
    has_runs ? read_runs(start) : read_rows(start, stride);
    return decoded_image(pixels_, 1);
  }

 private:
  enum Compression : std::uint32_t { plain, runs_of_8, runs_of_4, masked };

  [[nodiscard]] std::uint32_t number(std::size_t offset, std::size_t size) const {
    if (offset + size > bytes_.size()) fail_damaged("it is a BMP that is cut short");
    std::uint32_t value = 0;
    while (size > 0) value = value << 8 | static_cast<std::uint8_t>(bytes_[offset + --size]);
    return value;
  }

  /// Of those that start at `offset`.
  [[nodiscard]] std::uint32_t sample(std::size_t offset, std::size_t place) const {
    if (bits_ >= 8) return number(offset + place * (bits_ / 8), bits_ / 8);
    return number(offset + place * bits_ / 8, 1) >> (8 - bits_ - place * bits_ % 8) &
           ((1U << bits_) - 1);
  }

  void put(int x, int y, std::uint32_t sample) const {
    const std::uint32_t colour = bits_ <= 8 ? palette_[sample] : sample;
    std::uint8_t* out = pixels_.at(x, is_top_down_ ? y : pixels_.rows.end - 1 - y);
    for (const std::uint32_t mask : masks_)
      *out++ = mask == 0 ? 0 : std::uint64_t{colour & mask} * 255 / mask;
  }

  void read_rows(std::size_t start, std::size_t stride) const {
    for (int y = 0; y < pixels_.rows.end; ++y) {
      for (int x = 0; x < pixels_.columns.end; ++x) put(x, y, sample(start + y * stride, x));
    }
  }

  // A pair is a count and what to repeat. With no count it ends the row (0) or the image (1),
  // moves (2), or counts the samples that follow as they are. What is passed over has the first
  // colour.
  void read_runs(std::size_t at) const {
    const int width = pixels_.columns.end;
    const int height = pixels_.rows.end;
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < width; ++x) put(x, y, 0);
    }
    for (int x = 0, y = 0; y < height && (y + 1 < height || x < width);) {
      const std::uint32_t count = number(at, 1);
      const std::uint32_t second = number(at + 1, 1);
      at += 2;
      if (count > 0) {
        for (std::uint32_t i = 0; i < count && x < width; ++i)
          put(x++, y, sample(at - 1, bits_ == 4 ? i % 2 : 0));
      } else if (second == 0) {
        x = 0, ++y;
      } else if (second == 1) {
        return;
      } else if (second == 2) {
        x = std::min<int>(x + number(at, 1), width), y += static_cast<int>(number(at + 1, 1)),
        at += 2;
      } else {
        for (std::uint32_t i = 0; i < second && x < width; ++i) put(x++, y, sample(at, i));
        at += (second * bits_ + 15) / 16 * 2;
      }
    }
  }

  std::string_view bytes_;
  std::uint32_t bits_ = 0;
  std::array<std::uint32_t, 3> masks_{0xff0000, 0xff00, 0xff};
  std::array<std::uint32_t, 256> palette_{};
  bool is_top_down_ = false;
  Pixels pixels_;
};

}  // namespace

std::unique_ptr<OpenedImage> open_bmp(std::string_view bytes, std::int64_t max_pixels) {
  return BmpReader(bytes).read_image(max_pixels, /*is_mask=*/false);
}

Mask read_bmp_mask(std::string_view bytes, std::int64_t max_pixels) {
  return mask_of_levels(*BmpReader(bytes).read_image(max_pixels, /*is_mask=*/true));
}

}  // namespace hodcart::detail
