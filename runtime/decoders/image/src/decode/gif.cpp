#include <gif_lib.h>

#include <cstring>

#include "formats.hpp"

namespace hodcart::detail {
namespace {

/// A GIF's first frame.
class GifReader {
 public:
  explicit GifReader(std::string_view bytes) : rest_(bytes) {
    int error = 0;
    gif_.reset(DGifOpen(this, supply, &error));
    if (!gif_) refuse(error);
  }

  // Around the frame lies its transparent colour or else its first, as in Pillow.
  std::unique_ptr<OpenedImage> read_image(std::int64_t max_pixels, bool is_mask) {
    const int around = skip_to_frame();
    const GifImageDesc& frame = gif_->Image;
    const int width = std::max(gif_->SWidth, frame.Left + frame.Width);
    const int height = std::max(gif_->SHeight, frame.Top + frame.Height);
    check_pixel_count(frame.Width, frame.Height, max_pixels);
    check_pixel_count(width, height, max_pixels);
    std::vector<GifPixelType> indices(std::size_t{1} * width * height, around);
    const auto read_rows = [&](int first, int step) {
      for (int y = first; y < frame.Height; y += step) {
        expect(DGifGetLine(gif_.get(),
                           &indices[std::size_t{1} * (frame.Top + y) * width + frame.Left],
                           frame.Width));
      }
    };
    read_rows(0, frame.Interlace ? 8 : 1);
    for (int step = 8; frame.Interlace && step > 1; step /= 2) read_rows(step / 2, step);

    const ColorMapObject* palette = frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap;
    // A GIF can hold grey levels only as a palette. In any other palette, the indices are the ids.
    const auto is_grey = [](GifColorType colour) {
      return colour.Red == colour.Green && colour.Red == colour.Blue;
    };
    if (is_mask && palette != nullptr &&
        !std::all_of(palette->Colors, palette->Colors + palette->ColorCount, is_grey)) {
      palette = nullptr;
    }
    const Pixels pixels({0, width}, {0, height});
    std::uint8_t* out = pixels.bytes.get();
    for (const GifPixelType index : indices) {
      const GifColorType colour = palette == nullptr            ? GifColorType{index, index, index}
                                  : index < palette->ColorCount ? palette->Colors[index]
                                                                : GifColorType{};
      out = std::ranges::copy(std::array{colour.Red, colour.Green, colour.Blue}, out).out;
    }
    return decoded_image(pixels, 1);
  }

 private:
  struct Closer {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  /// Gives its transparent index, or 0.
  int skip_to_frame() {
    GraphicsControlBlock control{
        .DisposalMode = 0, .UserInputFlag = false, .DelayTime = 0, .TransparentColor = 0};
    for (GifRecordType type{};
         expect(DGifGetRecordType(gif_.get(), &type)), type != IMAGE_DESC_RECORD_TYPE;) {
      if (type != EXTENSION_RECORD_TYPE) fail_damaged("it is a GIF without an image");
      int code = 0;
      GifByteType* block = nullptr;
      expect(DGifGetExtension(gif_.get(), &code, &block));
      if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr)
        DGifExtensionToGCB(block[0], block + 1, &control);
      while (block != nullptr) expect(DGifGetExtensionNext(gif_.get(), &block));
    }
    expect(DGifGetImageDesc(gif_.get()));
    return std::max(control.TransparentColor, 0);
  }

  static int supply(GifFileType* gif, GifByteType* into, int size) {
    std::string_view& rest = static_cast<GifReader*>(gif->UserData)->rest_;
    const std::size_t count = rest.copy(reinterpret_cast<char*>(into), size);
    rest.remove_prefix(count);
    return static_cast<int>(count);
  }

  void expect(int status) const {
    if (status != GIF_OK) refuse(gif_->Error);
  }
  [[noreturn]] static void refuse(int error) {
    const char* why = GifErrorString(error);
    fail_damaged("it is a GIF that is cut short or damaged", why == nullptr ? "" : ": ",
                 why == nullptr ? "" : why);
  }

  std::string_view rest_;
  std::unique_ptr<GifFileType, Closer> gif_;
};

}  // namespace

std::unique_ptr<OpenedImage> open_gif(std::string_view bytes, std::int64_t max_pixels) {
  return GifReader(bytes).read_image(max_pixels, /*is_mask=*/false);
}

Mask read_gif_mask(std::string_view bytes, std::int64_t max_pixels) {
  return mask_of_levels(*GifReader(bytes).read_image(max_pixels, /*is_mask=*/true));
}

}  // namespace hodcart::detail
