// libpng inflates row by row with zlib, and undoes the filters of all of an image. Here libdeflate
// inflates it at once, and only what a crop depends on is unfiltered: what lies above and left.

#include "png_rows.hpp"

#include <libdeflate.h>

#include <boost/endian/conversion.hpp>
#include <cstring>

namespace hodcart::detail {
namespace {

using PixelBytes = std::uint8_t __attribute__((vector_size(4)));
using PixelLevels = std::int32_t __attribute__((vector_size(16)));
enum RowFilter : std::uint8_t { no_filter, sub_filter, up_filter, average_filter, paeth_filter };

[[gnu::always_inline]] inline PixelLevels levels_at(const std::uint8_t* bytes) {
  PixelLevels levels;
  for (int lane = 0; lane < 4; ++lane) levels[lane] = bytes[lane];
  return levels;
}

/// It reads and writes four bytes for each pixel, so all three rows have that many to spare.
template <class Predict>
[[gnu::always_inline]] inline void add_predictions(const std::uint8_t* in,
                                                   const std::uint8_t* above, std::uint8_t* out,
                                                   std::size_t size, int step, Predict predict) {
  PixelLevels left{};
  PixelLevels corner{};
  for (std::size_t i = 0; i < size; i += step) {
    const PixelLevels up = levels_at(above + i);
    left = (levels_at(in + i) + predict(left, up, corner)) & 255;
    corner = up;
    const PixelBytes bytes = __builtin_convertvector(left, PixelBytes);
    std::memcpy(out + i, &bytes, sizeof(bytes));
  }
}

HODCART_FOR_EACH_CPU
void unfilter(int filter, const std::uint8_t* __restrict in, const std::uint8_t* __restrict above,
              std::uint8_t* __restrict out, std::size_t size, int step) {
  using Levels = PixelLevels;
  if (filter == no_filter) {
    std::memcpy(out, in, size);
  } else if (filter == up_filter) {
    for (std::size_t i = 0; i < size; ++i) out[i] = in[i] + above[i];
  } else if (filter == sub_filter) {
    add_predictions(in, above, out, size, step, [](Levels left, Levels, Levels) { return left; });
  } else if (filter == average_filter) {
    add_predictions(in, above, out, size, step,
                    [](Levels left, Levels up, Levels) { return (left + up) >> 1; });
  } else {
    add_predictions(in, above, out, size, step, [](Levels left, Levels up, Levels corner) {
      const auto distance = [](Levels difference) {
        return difference < 0 ? -difference : difference;
      };
      const Levels to_left = distance(up - corner);
      const Levels to_up = distance(left - corner);
      const Levels to_corner = distance(left + (up - 2 * corner));
      const Levels nearer = to_up < to_left ? up : left;
      return to_corner < (to_up < to_left ? to_up : to_left) ? corner : nearer;
    });
  }
}

class PlainPng final : public OpenedImage {
 public:
  PlainPng(const Header& own, int step)
      : step_(step), stride_(std::size_t{1} * own.width * step + 1) {
    header = own;
  }

  bool inflate(std::string_view deflated) {
    constexpr std::size_t most_ratio = 1032;
    const std::size_t size = stride_ * header.height;
    if (size / most_ratio > deflated.size()) return false;
    filtered_ = std::make_unique_for_overwrite<std::uint8_t[]>(size + spare);
    std::fill_n(&filtered_[size], spare, 0);
    const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)>
        inflater(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
    if (!inflater) throw std::bad_alloc();
    if (libdeflate_zlib_decompress(inflater.get(), deflated.data(), deflated.size(),
                                   filtered_.get(), size, nullptr) != LIBDEFLATE_SUCCESS) {
      return false;
    }
    for (std::size_t row = 0; row < size; row += stride_) {
      if (filtered_[row] > paeth_filter) return false;
    }
    return true;
  }

  Pixels decode(Range columns, Range rows, int /*shrink*/) override {
    Pixels pixels(columns, rows);
    const std::size_t size = std::size_t{1} * columns.end * step_;
    std::vector<std::uint8_t> above(size + spare);
    std::vector<std::uint8_t> line(size + spare);
    for (int y = 0; y < rows.end; ++y, above.swap(line)) {
      const std::uint8_t* row = &filtered_[y * stride_];
      unfilter(*row, row + 1, above.data(), line.data(), size, step_);
      if (y < rows.first) continue;
      copy_as_rgb(&line[std::size_t{1} * columns.first * step_], step_, 1, step_ < 3,
                  columns.size(), pixels.at(columns.first, y));
    }
    return pixels;
  }

 private:
  static constexpr std::size_t spare = sizeof(PixelBytes);

  int step_;  // The bytes of a pixel.
  std::size_t stride_;
  std::unique_ptr<std::uint8_t[]> filtered_;
};

/// The data of the IDAT chunks, which follow each other. It is empty if one is damaged.
std::string joined_data(std::string_view png) {
  constexpr std::size_t frame = 12;
  const auto number_at = [&](std::size_t offset) {
    return boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(&png[offset]));
  };
  std::string joined;
  joined.reserve(png.size());
  for (std::size_t offset = 8; offset + frame <= png.size();) {
    const std::size_t length = number_at(offset);
    if (png.substr(offset + 4, 4) == "IDAT") {
      if (length > png.size() - offset - frame ||
          libdeflate_crc32(0, &png[offset + 4], length + 4) != number_at(offset + 8 + length)) {
        return {};
      }
      joined += png.substr(offset + 8, length);
    } else if (!joined.empty()) {
      break;
    }
    offset += length + frame;
  }
  return joined;
}

}  // namespace

std::unique_ptr<OpenedImage> open_plain_png(std::string_view bytes, const Header& header) {
  constexpr std::size_t depth_at = 24;
  constexpr std::array<int, 7> steps{1, 0, 3, 0, 2, 0, 4};  // By the type of colour.
  const auto type = static_cast<std::uint8_t>(bytes[depth_at + 1]);
  const bool is_plain = bytes.substr(12, 4) == "IHDR" && bytes[depth_at] == 8 &&
                        bytes[depth_at + 4] == 0 && type < steps.size() && steps[type] > 0;
  if (!is_plain) return nullptr;
  auto image = std::make_unique<PlainPng>(header, steps[type]);
  return image->inflate(joined_data(bytes)) ? std::move(image) : nullptr;
}

}  // namespace hodcart::detail
