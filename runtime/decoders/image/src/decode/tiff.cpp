#include <tiffio.h>

#include <bit>
#include <cstring>

#include "formats.hpp"
#include "orientation.hpp"

namespace hodcart::detail {
namespace {

/// A TIFF's first image.
class TiffReader {
 public:
  TiffReader(std::string_view bytes, std::int64_t max_pixels) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    if (!options) throw std::bad_alloc();
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), hear<true>, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), hear<false>, this);
    TIFFOpenOptionsSetMaxSingleMemAlloc(
        options.get(), 8 * std::clamp<std::int64_t>(max_pixels, 1 << 20, 1LL << 40));
    tiff_.reset(TIFFClientOpenExt(
        "", "rm", this, read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, seek,
        [](thandle_t) { return 0; },
        [](thandle_t self) -> toff_t { return static_cast<TiffReader*>(self)->bytes_.size(); },
        nullptr, nullptr, options.get()));
    if (!tiff_) refuse();
  }

  std::unique_ptr<OpenedImage> read_image(std::int64_t max_pixels) {
    std::uint32_t width = 0;
    std::uint32_t height = 0;
    TIFFGetField(tiff_.get(), TIFFTAG_IMAGEWIDTH, &width);
    TIFFGetField(tiff_.get(), TIFFTAG_IMAGELENGTH, &height);
    check_pixel_count(width, height, max_pixels);
    const bool is_premultiplied = keep_colours_apart_from_alpha();

    std::array<char, 1024> why{};
    TIFFRGBAImage image{};
    if (TIFFRGBAImageOK(tiff_.get(), why.data()) == 0 ||
        TIFFRGBAImageBegin(&image, tiff_.get(), 1, why.data()) == 0) {
      fail_unsupported("it is a kind of TIFF that cannot be read as an image: ",
                       printable(why.data()));
    }
    const std::unique_ptr<TIFFRGBAImage, decltype(&TIFFRGBAImageEnd)> ending(&image,
                                                                             TIFFRGBAImageEnd);
    image.req_orientation = image.orientation;  // It can mirror, but not turn.
    std::vector<std::uint32_t> packed(std::size_t{1} * width * height);
    message_.front() = '\0';
    if (TIFFRGBAImageGet(&image, packed.data(), width, height) == 0 || message_.front() != '\0')
      refuse();

    const Pixels pixels({0, static_cast<int>(width)}, {0, static_cast<int>(height)});
    std::uint8_t* out = pixels.bytes.get();
    for (const std::uint32_t pixel : packed) {
      const std::uint32_t alpha = is_premultiplied && TIFFGetA(pixel) > 0 ? TIFFGetA(pixel) : 255;
      for (const std::uint32_t level : {TIFFGetR(pixel), TIFFGetG(pixel), TIFFGetB(pixel)})
        *out++ = std::min(level * 255 / alpha, 255U);
    }
    return decoded_image(pixels, orientation());
  }

  Mask read_mask(std::int64_t max_pixels) {
    const auto compression = tag<std::uint16_t>(TIFFTAG_COMPRESSION);
    if (compression == COMPRESSION_JPEG || compression == COMPRESSION_OJPEG ||
        compression == COMPRESSION_WEBP) {
      fail_unsupported("the mask is a TIFF whose compression may have changed its ids");
    }
    const int bits = tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE);
    const bool has_one_sample = tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL) == 1;
    if (!has_one_sample && bits == 8) return mask_of_levels(*read_image(max_pixels));
    const auto format = tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT);
    if (!has_one_sample || bits > 32 || !std::has_single_bit<unsigned>(bits) ||
        format == SAMPLEFORMAT_IEEEFP) {
      fail_unsupported("the mask is a TIFF whose samples are no ids of up to 32 bits");
    }
    const auto width = tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH);
    const auto height = tag<std::uint32_t>(TIFFTAG_IMAGELENGTH);
    check_pixel_count(width, height, max_pixels);
    // As Pillow has it, white is the highest id.
    const bool is_inverted =
        bits <= 8 && tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_MINISWHITE;
    const std::int64_t values = std::int64_t{1} << bits;
    Mask mask{{static_cast<int>(width), static_cast<int>(height), orientation()}, {}};
    mask.ids.reserve(std::size_t{1} * width * height);
    for_each_sample(width, height, bits, max_pixels, [&](std::int64_t id) {
      if (format == SAMPLEFORMAT_INT && id >= values / 2) id -= values;
      mask.add(is_inverted ? values - 1 - id : id);
    });
    return mask;
  }

 private:
  template <class T>
  [[nodiscard]] T tag(std::uint32_t number) const {
    T value = 0;
    TIFFGetFieldDefaulted(tiff_.get(), number, &value);
    return value;
  }

  static std::uint32_t sample_at(const std::uint8_t* line, std::size_t x, int bits) {
    if (bits < 8) return line[x * bits / 8] >> (8 - bits - x * bits % 8) & ((1U << bits) - 1);
    std::uint32_t sample = 0;
    std::memcpy(&sample, line + x * bits / 8, bits / 8);
    return sample;
  }

  /// Row by row. A strip counts as a tile of the whole width.
  template <class Use>
  void for_each_sample(std::uint32_t width, std::uint32_t height, int bits, std::int64_t max_pixels,
                       Use use) {
    const bool is_tiled = TIFFIsTiled(tiff_.get()) != 0;
    const std::size_t across = is_tiled ? tag<std::uint32_t>(TIFFTAG_TILEWIDTH) : width;
    const std::size_t down = is_tiled ? tag<std::uint32_t>(TIFFTAG_TILELENGTH)
                                      : std::min(tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP), height);
    check_pixel_count(static_cast<std::int64_t>(across), static_cast<std::int64_t>(down),
                      max_pixels);
    const std::size_t line = (across * bits + 7) / 8;
    const std::size_t tiles = (width + across - 1) / across;
    const auto read_part = is_tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
    std::vector<std::uint8_t> band;
    message_.front() = '\0';
    for (std::size_t top = 0; top < height; top += down) {
      const std::size_t rows = std::min(down, height - top);
      const auto size = static_cast<tmsize_t>(rows * line);
      band.resize(tiles * size);
      for (std::size_t tile = 0; tile < tiles; ++tile) {
        const tmsize_t got =
            read_part(tiff_.get(), top / down * tiles + tile, &band[tile * size], size);
        if (got != size || message_.front() != '\0') refuse();
      }
      for (std::size_t y = 0; y < rows; ++y) {
        for (std::size_t x = 0; x < width; ++x)
          use(sample_at(&band[x / across * size + y * line], x % across, bits));
      }
    }
  }

  /// libtiff would multiply them, unless it takes that for done. True if it was.
  bool keep_colours_apart_from_alpha() {
    std::uint16_t count = 0;
    std::uint16_t* given = nullptr;
    if (TIFFGetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, &count, &given) == 0 || count == 0)
      return false;
    std::vector<std::uint16_t> kinds(given, given + count);
    const bool was_done =
        std::exchange(kinds.front(), EXTRASAMPLE_ASSOCALPHA) == EXTRASAMPLE_ASSOCALPHA;
    TIFFSetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, count, kinds.data());
    return was_done;
  }

  [[nodiscard]] int orientation() const {
    if (std::uint16_t tag = 0; TIFFGetField(tiff_.get(), TIFFTAG_ORIENTATION, &tag) != 0)
      return tag >= 1 && tag <= 8 ? tag : 1;
    std::uint32_t size = 0;
    const char* xmp = nullptr;
    TIFFGetField(tiff_.get(), TIFFTAG_XMLPACKET, &size, &xmp);
    return orientation_in({}, {xmp, size});
  }

  static tmsize_t read(thandle_t self, void* into, tmsize_t size) {
    auto& reader = *static_cast<TiffReader*>(self);
    if (reader.position_ >= reader.bytes_.size()) return 0;
    const std::size_t count = reader.bytes_.copy(static_cast<char*>(into), size, reader.position_);
    reader.position_ += count;
    return static_cast<tmsize_t>(count);
  }

  static toff_t seek(thandle_t self, toff_t offset, int from) {
    auto& reader = *static_cast<TiffReader*>(self);
    return reader.position_ = offset + (from == SEEK_CUR   ? reader.position_
                                        : from == SEEK_END ? reader.bytes_.size()
                                                           : 0);
  }

  // Some of its decoders only warn when they make up pixels.
  template <bool IsError>
  [[gnu::format(printf, 4, 0)]] static int hear(TIFF* /*tiff*/, void* self, const char* /*part*/,
                                                const char* format, va_list arguments) {
    auto& kept = static_cast<TiffReader*>(self)->message_;
    std::array<char, 256> text{};
    std::vsnprintf(text.data(), text.size(), format, arguments);
    const auto is_said = [&](const char* words) {
      return std::strstr(text.data(), words) != nullptr;
    };
    if (IsError || std::ranges::any_of(
                       std::array{"remature", "Not enough", "Corrupt", "length mismatch"}, is_said))
      kept = text;
    return 1;
  }

  [[noreturn]] void refuse() const {
    fail_damaged("it is a TIFF that is cut short or damaged: ", printable(message_.data()));
  }

  std::string_view bytes_;
  toff_t position_ = 0;
  std::array<char, 256> message_{};
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

}  // namespace

std::unique_ptr<OpenedImage> open_tiff(std::string_view bytes, std::int64_t max_pixels) {
  return TiffReader(bytes, max_pixels).read_image(max_pixels);
}

Mask read_tiff_mask(std::string_view bytes, std::int64_t max_pixels) {
  return TiffReader(bytes, max_pixels).read_mask(max_pixels);
}

}  // namespace hodcart::detail
