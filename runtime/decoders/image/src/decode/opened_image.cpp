#include "opened_image.hpp"

namespace hodcart::detail {
namespace {

class DecodedImage final : public OpenedImage {
 public:
  DecodedImage(Pixels pixels, int orientation) : pixels_(std::move(pixels)) {
    header = {pixels_.columns.size(), pixels_.rows.size(), orientation};
  }
  Pixels decode(Range /*columns*/, Range /*rows*/, int /*shrink*/) override { return pixels_; }

 private:
  Pixels pixels_;
};

}  // namespace

std::unique_ptr<OpenedImage> decoded_image(Pixels pixels, int orientation) {
  return std::make_unique<DecodedImage>(std::move(pixels), orientation);
}

void Mask::add(std::int64_t id) {
  if (!std::in_range<std::uint16_t>(id))
    fail_unsupported("the mask has the id ", id, ", and ids are from 0 to 65,535");
  ids.push_back(static_cast<std::uint16_t>(id));
  highest = std::max(highest, static_cast<int>(id));
}

void refuse_coloured_mask() {
  fail_unsupported("the mask has colours, which are no ids; save it as a grey or palette PNG");
}

Mask mask_of_levels(OpenedImage& image) {
  Mask mask{image.header, {}};
  const Pixels pixels = image.decode({0, mask.header.width}, {0, mask.header.height}, 1);
  mask.ids.reserve(std::size_t{1} * mask.header.width * mask.header.height);
  for (int y = 0; y < mask.header.height; ++y) {
    for (int x = 0; x < mask.header.width; ++x) {
      const std::uint8_t* levels = pixels.at(x, y);
      if (levels[0] != levels[1] || levels[0] != levels[2]) refuse_coloured_mask();
      mask.add(levels[0]);
    }
  }
  return mask;
}

void copy_as_rgb(const std::uint8_t* samples, std::size_t pixel_step, std::size_t channel_step,
                 bool is_grey, int count, std::uint8_t* out) {
  if (is_grey) channel_step = 0;
  if (pixel_step == 3 && channel_step == 1) return void(std::copy_n(samples, 3 * count, out));
  for (int x = 0; x < count; ++x, samples += pixel_step) {
    for (std::size_t channel = 0; channel < 3; ++channel) *out++ = samples[channel * channel_step];
  }
}

void check_pixel_count(std::int64_t width, std::int64_t height, std::int64_t max_pixels) {
  if (width < 1 || height < 1)
    fail_damaged("it has ", width, " by ", height, " pixels, which is no image");
  constexpr std::int64_t longest_side = 1 << 28;
  if (width > max_pixels / height) {
    fail_unsupported("it has ", width, " by ", height, " pixels, which is more than max_pixels, ",
                     max_pixels);
  }
  if (std::max(width, height) > longest_side)
    fail_unsupported("it has a side of over ", longest_side, " pixels");
}

}  // namespace hodcart::detail
