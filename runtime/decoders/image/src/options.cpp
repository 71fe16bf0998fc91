#include <cmath>
#include <hodcart/detail/describe.hpp>
#include <hodcart/image.hpp>

namespace hodcart {
namespace {

using detail::fail;

void check(const ImageOptions& options) {
  constexpr int largest_side = 32768;
  const auto is_range = [](const std::array<double, 2>& range) {
    return range[0] >= 1e-6 && range[0] <= range[1] && range[1] <= 1e6;
  };
  for (const int side : {options.size.height, options.size.width}) {
    if (side < 1 || side > largest_side)
      fail("an image's size is 1 to ", largest_side, ", not ", side);
  }
  if (options.channels != 1 && options.channels != 3)
    fail("an image has 1 or 3 channels, not ", options.channels);
  if (options.dtype != at::kFloat && options.dtype != at::kByte) {
    fail("an image's dtype is float32 or uint8, not ", detail::dtype_name(options.dtype));
  }
  for (int c = 0; c < options.channels; ++c) {
    if (!std::isfinite(options.mean[c]) || !std::isnormal(options.std[c]) || options.std[c] < 0) {
      fail("each channel needs a finite mean and a std above 0, but channel ", c, " has ",
           options.mean[c], " and ", options.std[c]);
    }
    if (options.dtype == at::kByte && (options.mean[c] != 0 || options.std[c] != 1)) {
      fail("uint8 images cannot be normalised: leave mean and std out, or use float32");
    }
  }
  if (!is_range(options.scale) || !is_range(options.ratio)) {
    fail("scale and ratio are each a low and then a high number, from 0.000001 to 1000000");
  }
  if (!(options.center_fraction >= 0.01 && options.center_fraction <= 1)) {
    fail("center_fraction is 0.01 to 1, not ", options.center_fraction);
  }
  if (options.max_pixels < 1 || options.cache_bytes < 0) {
    fail("max_pixels must be at least 1, and cache_bytes cannot be negative");
  }
  if (options.crop < Crop::none || options.crop > Crop::own_size)
    fail(static_cast<int>(options.crop), " is not a Crop");
  if (const auto [low, high] = options.short_side; low != 0 || high != 0) {
    if (options.crop != Crop::random && options.crop != Crop::own_size)
      fail("short_side applies only to Crop::random and Crop::own_size");
    if (low < 1 || low > high || high > largest_side)
      fail("short_side is a low and then a high number, from 1 to ", largest_side);
  }
  if (options.padding != 0 && options.crop != Crop::random)
    fail("padding applies only to Crop::random");
  if (options.padding < 0 || options.padding > largest_side)
    fail("padding is 0 to ", largest_side, ", not ", options.padding);
  if (options.channels_last && options.crop == Crop::own_size)
    fail("channels_last needs a fixed size, and so another crop than own_size");
  if (std::ranges::min(options.fill) < 0 || std::ranges::max(options.fill) > 255)
    fail("fill has three levels from 0 to 255");
}

}  // namespace

Field image_field(const ImageOptions& options, std::string name) {
  check(options);
  if (options.crop == Crop::own_size)
    return {std::move(name), options.dtype, {options.channels, -1, -1}, Extent::ragged};
  return {.name = std::move(name),
          .dtype = options.dtype,
          .shape = {options.channels, options.size.height, options.size.width},
          .channels_last = options.channels_last};
}

Field mask_field(const ImageOptions& options, std::string name) {
  const Field image = image_field(options);
  return {std::move(name), at::kLong, {image.shape[1], image.shape[2]}, image.extent};
}

}  // namespace hodcart
