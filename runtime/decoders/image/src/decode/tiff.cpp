#include <tiffio.h>

#include <cstring>

#include "formats.hpp"
#include "orientation.hpp"

namespace hodcart::detail {
namespace {

/// A TIFF's first picture.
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

  std::unique_ptr<Picture> read_picture(std::int64_t max_pixels) {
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
      fail_unsupported("it is a kind of TIFF that cannot be read as a picture: ",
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
    return decoded_picture(pixels, orientation());
  }

 private:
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

std::unique_ptr<Picture> open_tiff(std::string_view bytes, std::int64_t max_pixels) {
  return TiffReader(bytes, max_pixels).read_picture(max_pixels);
}

}  // namespace hodcart::detail
