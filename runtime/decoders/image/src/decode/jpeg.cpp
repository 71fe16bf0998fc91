#include <algorithm>

#include "formats.hpp"
#include "jpeg_decoder.hpp"
#include "orientation.hpp"

namespace hodcart::detail {
namespace {

// Adobe's programs, and so all others, store CMYK inverted.
void ink_to_light(const Pixels& pixels) {
  for (int y = pixels.rows.first; y < pixels.rows.end; ++y) {
    std::uint8_t* row = pixels.at(pixels.columns.first, y);
    for (int x = 0; x < pixels.columns.size(); ++x) {
      const int black = row[4 * x + 3];
      for (int c = 0; c < 3; ++c) row[3 * x + c] = (row[4 * x + c] * black + 127) / 255;
    }
  }
}

int orientation_of(const jpeg_decompress_struct& jpeg) {
  using namespace std::string_view_literals;
  std::string_view exif;
  std::string_view xmp;
  for (auto* marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (exif.empty() && data.starts_with("Exif\0\0"sv)) exif = data;
    if (data.starts_with("http://ns.adobe.com/xap/1.0/\0"sv)) xmp = data;
  }
  return orientation_in(exif, xmp);
}

// A file that was cut between two scans, and then given an end marker, decodes without a warning.
void expect_every_scan(const jpeg_decompress_struct& jpeg) {
  for (int c = 0; c < jpeg.num_components; ++c) {
    const auto is_unfinished = [](int lowest_bit) { return lowest_bit != 0; };
    if (jpeg.comp_info[c].quant_table == nullptr ||
        (jpeg.coef_bits != nullptr && std::ranges::any_of(jpeg.coef_bits[c], is_unfinished))) {
      fail_damaged("it is a JPEG that is cut short: its later scans are missing");
    }
  }
}

class Jpeg final : public OpenedImage {
 public:
  explicit Jpeg(std::string_view bytes) : bytes_(bytes), decoder_(bytes) {
    if (!decoder_.read_header()) decoder_.refuse();
    const jpeg_decompress_struct& jpeg = decoder_.jpeg;
    // A lossless scan names its predictor where others name their first coefficient.
    is_lossless_ = jpeg.progressive_mode == FALSE && jpeg.Ss > 0 && jpeg.Se == 0 &&
                   jpeg.quant_tbl_ptrs[0] == nullptr;
    header = {static_cast<int>(jpeg.image_width), static_cast<int>(jpeg.image_height),
              orientation_of(jpeg), !is_lossless_};
  }

  Pixels decode(Range columns, Range rows, int shrink) override {
    if (is_lossless_) return decode_lossless();
    if (std::optional<Pixels> pixels = decode_part(columns, rows, shrink)) return *pixels;
    const auto clean =
        decoder_.is_ending_odd() ? with_clean_ending(bytes_, decoder_.position()) : std::nullopt;
    if (!clean) decoder_.refuse();
    Jpeg again(*clean);
    if (std::optional<Pixels> pixels = again.decode_part(columns, rows, shrink)) return *pixels;
    again.decoder_.refuse();
  }

 private:
  [[nodiscard]] bool has_ink() const {
    return decoder_.jpeg.jpeg_color_space == JCS_CMYK || decoder_.jpeg.jpeg_color_space == JCS_YCCK;
  }

  /// Nothing, if the decoder stopped.
  std::optional<Pixels> decode_part(Range columns, Range rows, int shrink) {
    jpeg_decompress_struct& jpeg = decoder_.jpeg;
    if (jpeg.data_precision != 8)
      fail_unsupported("it is a JPEG of ", jpeg.data_precision,
                       " bits a sample, but only 8 can be read");
    jpeg.out_color_space = has_ink() ? JCS_CMYK : JCS_RGB;
    jpeg.scale_num = 1;
    jpeg.scale_denom = shrink;
    if (!decoder_.attempt([&] { jpeg_start_decompress(&jpeg); })) return std::nullopt;
    expect_every_scan(jpeg);

    // Colour is interpolated from its neighbours, so a crop's outer pixels would differ.
    constexpr int margin = 4;
    JDIMENSION first = std::max(columns.first - margin, 0);
    JDIMENSION width = std::min<JDIMENSION>(columns.end + margin, jpeg.output_width) - first;
    if (!decoder_.attempt([&] { jpeg_crop_scanline(&jpeg, &first, &width); })) return std::nullopt;
    const Range decoded{static_cast<int>(first), static_cast<int>(first + width)};
    // The extra row takes the image's last, below.
    Pixels pixels(decoded, {rows.first, rows.end + 1}, jpeg.output_components);
    --pixels.rows.end;

    const bool is_whole = decoder_.attempt([&] {
      jpeg_skip_scanlines(&jpeg, rows.first);
      for (int y = rows.first; y < rows.end; ++y) read_row(pixels.at(decoded.first, y));
      if (is_known_whole) return;
      // Damage shows only when the decoder passes it, and skipping to the very end passes nothing.
      if (const JDIMENSION left = jpeg.output_height - jpeg.output_scanline; left > 0) {
        jpeg_skip_scanlines(&jpeg, left - 1);
        read_row(pixels.at(decoded.first, rows.end));
      }
      jpeg_finish_decompress(&jpeg);
    });
    if (!is_whole) return std::nullopt;
    if (has_ink()) ink_to_light(pixels);
    return pixels;
  }

  // libjpeg neither crops these nor converts their colours.
  Pixels decode_lossless() {
    jpeg_decompress_struct& jpeg = decoder_.jpeg;
    jpeg.out_color_space = jpeg.num_components == 1 ? JCS_GRAYSCALE
                           : has_ink()              ? JCS_CMYK
                                                    : JCS_RGB;
    const int channels = has_ink() ? 4 : 3;
    const int samples = jpeg.num_components;
    const int highest = (1 << jpeg.data_precision) - 1;
    Pixels pixels({0, header.width}, {0, header.height}, channels);
    std::vector<std::uint16_t> row(std::size_t{1} * header.width * samples);
    const bool is_whole = decoder_.attempt([&] {
      jpeg_start_decompress(&jpeg);
      for (int y = 0; y < header.height; ++y) {
        read_deep_row(row.data());
        std::uint8_t* out = pixels.at(0, y);
        for (int i = 0; i < header.width * channels; ++i) {
          const int place = samples == 1 ? i / channels : i;
          const int sample = jpeg.data_precision <= 8
                                 ? reinterpret_cast<const std::uint8_t*>(row.data())[place]
                                 : row[place];
          out[i] = (std::min(sample, highest) * 255 + highest / 2) / highest;
        }
      }
      jpeg_finish_decompress(&jpeg);
    });
    if (!is_whole) decoder_.refuse();
    if (has_ink()) ink_to_light(pixels);
    return pixels;
  }

  void read_row(std::uint8_t* row) { jpeg_read_scanlines(&decoder_.jpeg, &row, 1); }

  void read_deep_row(std::uint16_t* row) {
#if LIBJPEG_TURBO_VERSION_NUMBER >= 3000000
    auto* twelve = reinterpret_cast<J12SAMPROW>(row);
    if (decoder_.jpeg.data_precision > 12)
      return void(jpeg16_read_scanlines(&decoder_.jpeg, &row, 1));
    if (decoder_.jpeg.data_precision > 8)
      return void(jpeg12_read_scanlines(&decoder_.jpeg, &twelve, 1));
#endif
    read_row(reinterpret_cast<std::uint8_t*>(row));
  }

  std::string_view bytes_;
  JpegDecoder decoder_;
  bool is_lossless_ = false;
};

}  // namespace

std::unique_ptr<OpenedImage> open_jpeg(std::string_view bytes, std::int64_t max_pixels) {
  auto jpeg = std::make_unique<Jpeg>(bytes);
  check_pixel_count(jpeg->header.width, jpeg->header.height, max_pixels);
  return jpeg;
}

}  // namespace hodcart::detail
