#include "pipeline.hpp"

#include <cmath>

#include "resize.hpp"

namespace hodcart {
namespace {

using detail::fail;

void check(const ImageOptions& options) {
  constexpr int largest_side = 32768;
  const auto is_range = [](const std::array<double, 2>& range) {
    return range[0] >= 1e-6 && range[0] <= range[1] && range[1] <= 1e6;
  };
  if (options.size < 1 || options.size > largest_side) {
    fail("an image's size is 1 to ", largest_side, ", not ", options.size);
  }
  if (options.dtype != at::kFloat && options.dtype != at::kByte) {
    fail("an image's dtype is float32 or uint8, not ", detail::dtype_name(options.dtype));
  }
  for (int c = 0; c < 3; ++c) {
    if (!std::isfinite(options.mean[c]) || !std::isnormal(options.std[c]) || options.std[c] < 0) {
      fail("each of the three channels needs a finite mean and a std above 0, but channel ", c,
           " has ", options.mean[c], " and ", options.std[c]);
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
}

}  // namespace

Field image_field(const ImageOptions& options, std::string name) {
  check(options);
  return {.name = std::move(name),
          .dtype = options.dtype,
          .shape = {3, options.size, options.size},
          .channels_last = options.channels_last};
}

void decode_image(std::string_view bytes, const ImageOptions& options, Row& row,
                  std::size_t field) {
  const Field wanted = image_field(options);
  const at::Tensor given = row.tensor(field);
  const bool is_channels_last = given.dim() == 3 && !given.is_contiguous();
  if (given.sizes() != wanted.shape ||
      (options.size > 1 && is_channels_last != options.channels_last)) {
    fail("field ", field,
         " does not fit these options: make it with hodcart::image_field(options)");
  }
  const auto picture = detail::open_picture(bytes, options.max_pixels);
  detail::fill_square(picture->header, std::bind_front(&detail::Picture::decode, picture.get()),
                      options, row, field);
}

void detail::fill_square(const Header& header, const PixelSource& source,
                         const ImageOptions& options, Row& row, std::size_t field) {
  const auto square_of = [&](auto elements) -> void* {
    if (std::ssize(elements) != 3LL * options.size * options.size) {
      fail("field ", field,
           " does not fit these options: make it with hodcart::image_field(options)");
    }
    return elements.data();
  };
  void* square = options.dtype == at::kByte ? square_of(row.uninitialized_span<std::uint8_t>(field))
                                            : square_of(row.uninitialized_span<float>(field));
  const CropPlan plan = plan_crop(header, options, row.random());
  const Filter x(plan.x, options.size, plan.shrink);
  const Filter y(plan.y, options.size, plan.shrink);
  resize(source(x.source, y.source, plan.shrink), x, y, plan.is_transposed, options, square);
}

}  // namespace hodcart
