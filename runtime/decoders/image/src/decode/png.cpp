#include <png.h>

#include <array>
#include <cstring>

#include "formats.hpp"
#include "png_metadata.hpp"
#include "png_rows.hpp"

namespace hodcart::detail {
namespace {

class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : bytes_(bytes),
        rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, give_up, [](auto, auto) {})),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  // As Pillow's convert("RGB"): alpha is dropped, not blended, and gamma is ignored.
  std::unique_ptr<OpenedImage> read_image(std::int64_t max_pixels) {
    const Header header = read_header(max_pixels);
    if (auto plain = open_plain_png(bytes_, header)) return plain;
    const Pixels pixels({0, header.width}, {0, header.height});
    guarded([&] {
      png_set_expand(png_);
      png_set_scale_16(png_);
      png_set_strip_alpha(png_);
      png_set_gray_to_rgb(png_);
      read_rows(pixels.bytes.get(), pixels.stride, header.height);
    });
    return decoded_image(pixels, header.orientation);
  }

  Mask read_mask(std::int64_t max_pixels) {
    Mask mask{read_header(max_pixels), {}};
    const int type = png_get_color_type(png_, info_);
    const std::size_t samples = type == PNG_COLOR_TYPE_RGB || type == PNG_COLOR_TYPE_RGBA ? 3 : 1;
    const std::size_t sample_bytes = png_get_bit_depth(png_, info_) == 16 ? 2 : 1;
    const std::size_t step = samples * sample_bytes;
    std::vector<std::uint8_t> bytes(step * mask.header.width * mask.header.height);
    guarded([&] {
      png_set_packing(png_);
      png_set_strip_alpha(png_);
      png_set_check_for_invalid_index(png_, 0);  // It is slow, and an id needs no colour.
      read_rows(bytes.data(), step * mask.header.width, mask.header.height);
    });
    if (step == 1) mask.ids.assign(bytes.begin(), bytes.end());
    for (std::size_t at = 0; step > 1 && at < bytes.size(); at += step) {
      if (std::memcmp(&bytes[at], &bytes[at] + sample_bytes, step - sample_bytes) != 0)
        refuse_coloured_mask();
      mask.ids.push_back(sample_bytes == 2 ? bytes[at] << 8 | bytes[at + 1] : bytes[at]);
    }
    std::uint16_t highest = 0;
    for (const std::uint16_t id : mask.ids) highest = std::max(highest, id);
    mask.highest = highest;
    return mask;
  }

 private:
  Header read_header(std::int64_t max_pixels) {
    if (info_ == nullptr) throw std::bad_alloc();
    guarded([&] {
      png_set_read_fn(png_, this, supply);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      // Text and colour profiles can inflate without bound.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
    });
    const auto width = static_cast<int>(png_get_image_width(png_, info_));
    const auto height = static_cast<int>(png_get_image_height(png_, info_));
    check_pixel_count(width, height, max_pixels);
    return {width, height, png_orientation(bytes_)};
  }

  // The last row checks the data's checksums, so the chunks that follow are not needed.
  void read_rows(std::uint8_t* first, std::size_t stride, int height) {
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    for (int pass = 0; pass < passes; ++pass) {
      for (int y = 0; y < height; ++y) png_read_row(png_, first + y * stride, nullptr);
    }
  }

  [[noreturn]] static void give_up(png_structp png, png_const_charp message) {
    auto& reader = *static_cast<PngReader*>(png_get_error_ptr(png));
    std::snprintf(reader.message_.data(), reader.message_.size(), "%s", message);
    std::longjmp(reader.landing_, 1);
  }

  static void supply(png_structp png, png_bytep into, std::size_t length) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (length > rest.size()) png_error(png, "it is cut short");
    std::memcpy(into, rest.data(), length);
    rest.remove_prefix(length);
  }

  template <class Calls>
  void guarded(Calls calls) {
    if (!run_guarded(landing_, calls))
      fail_damaged("it is a damaged PNG: ", printable(message_.data()));
  }

  std::string_view bytes_;
  std::string_view rest_;
  std::jmp_buf landing_{};
  std::array<char, 256> message_{};
  png_structp png_;
  png_infop info_;
};

}  // namespace

std::unique_ptr<OpenedImage> open_png(std::string_view bytes, std::int64_t max_pixels) {
  return PngReader(bytes).read_image(max_pixels);
}

Mask read_png_mask(std::string_view bytes, std::int64_t max_pixels) {
  return PngReader(bytes).read_mask(max_pixels);
}

}  // namespace hodcart::detail
