// The steps that do one kind of thing.

#include "../kernels/levels.hpp"
#include "canvas.hpp"

namespace hodcart {
namespace {

using detail::AugmentAccess;
using detail::Canvas;
using detail::fail;
using Bounds = std::array<double, 2>;

Bounds checked(Bounds range, Bounds limits, std::string_view name) {
  if (!(limits[0] <= range[0] && range[0] <= range[1] && range[1] <= limits[1])) {
    fail(name, " is a low and then a high number, from ", limits[0], " to ", limits[1],
         ", but it is ", range[0], " to ", range[1]);
  }
  return range;
}

Bounds range_of(Spread spread, double neutral, Bounds limits, std::string_view name) {
  if (!spread.is_relative) return checked({spread.low, spread.high}, limits, name);
  const double low = neutral + spread.low;
  return checked(
      {neutral == 1 && spread.high >= 0 ? std::max(low, 0.0) : low, neutral + spread.high}, limits,
      name);
}

double drawn(Bounds range, Random& random) { return random.uniform(range[0], range[1]); }

}  // namespace

Augment Augment::of_tensors(std::function<void(at::Tensor&, Random&)> change, double probability) {
  if (!change) fail("a step of `augment` needs a function");
  Augment step = AugmentAccess::make(
      [change = std::move(change)](Canvas& canvas, Random& random) {
        const at::Tensor own = canvas.tensor();
        at::Tensor image = own.alias();
        change(image, random);
        if (!image.defined() || image.scalar_type() != at::kByte || image.sizes() != own.sizes()) {
          fail("a step of `augment` must leave the image as uint8 ", own.sizes());
        }
        if (image.const_data_ptr() != own.const_data_ptr() || image.strides() != own.strides())
          own.copy_(image.clone());
      },
      probability);
  step.is_users_ = true;
  return step;
}

Augment color_jitter(const JitterOptions& options, double probability) {
  struct Change {
    Bounds range;
    void (*apply)(const detail::Planes&, float);
  };
  constexpr Bounds factors{0, 1000};
  std::vector<Change> changes;
  const auto add = [&](Spread spread, double neutral, Bounds limits, std::string_view name,
                       auto apply) {
    const Bounds range = range_of(spread, neutral, limits, name);
    if (range != Bounds{neutral, neutral}) changes.push_back({range, apply});
  };
  add(options.brightness, 1, factors, "brightness", detail::adjust_brightness);
  add(options.contrast, 1, factors, "contrast", detail::adjust_contrast);
  add(options.saturation, 1, factors, "saturation", detail::adjust_saturation);
  add(options.hue, 0, {-0.5, 0.5}, "hue", detail::adjust_hue);
  return AugmentAccess::make(
      [changes](Canvas& canvas, Random& random) {
        for (std::vector<Change> left = changes; !left.empty();) {
          const auto next = left.begin() + random.integer(0, std::ssize(left));
          next->apply(canvas.planes(), static_cast<float>(drawn(next->range, random)));
          left.erase(next);
        }
      },
      probability);
}

Augment random_grayscale(double probability) {
  return AugmentAccess::make(
      [](Canvas& canvas, Random& /*random*/) { detail::turn_grey(canvas.planes()); }, probability);
}

Augment gaussian_blur(const BlurOptions& options, double probability) {
  const int size = options.kernel_size;
  if (size < 1 || size > 32767 || size % 2 == 0)
    fail("a blur's kernel_size is odd, from 1 to 32767, not ", size);
  return AugmentAccess::make(
      [size, sigma = checked(options.sigma, {1e-6, 1e6}, "sigma")](Canvas& canvas, Random& random) {
        if (size / 2 >= std::min(canvas.height(), canvas.width())) {
          fail("a blur's kernel_size, ", size, ", must be less than twice the sides of the image, ",
               canvas.height(), " by ", canvas.width());
        }
        canvas.redraw([&](const auto& in, const auto& out) {
          detail::blur(in, out, size, drawn(sigma, random));
        });
      },
      probability);
}

Augment random_affine(const AffineOptions& options, double probability) {
  constexpr Bounds shears{-89, 89};
  for (const double share : options.translate) {
    if (!(share >= 0 && share <= 1)) fail("translate has two shares from 0 to 1, not ", share);
  }
  return AugmentAccess::make(
      [options, degrees = range_of(options.degrees, 0, {-3600, 3600}, "degrees"),
       scale = checked(options.scale, {1e-3, 1e3}, "scale"),
       shear_x = range_of(options.shear_x, 0, shears, "shear_x"),
       shear_y = range_of(options.shear_y, 0, shears, "shear_y")](Canvas& canvas, Random& random) {
        const auto shift = [&](double most) {
          return static_cast<double>(detail::rounded(random.uniform(-most, most)));
        };
        const detail::AffineParts parts{drawn(degrees, random),
                                        shift(options.translate[0] * canvas.width()),
                                        shift(options.translate[1] * canvas.height()),
                                        drawn(scale, random),
                                        drawn(shear_x, random),
                                        drawn(shear_y, random)};
        canvas.warp(parts.about(canvas.width() / 2.0, canvas.height() / 2.0),
                    options.interpolation);
      },
      probability);
}

Augment random_rotation(Spread degrees, double probability, Interpolation interpolation) {
  const Bounds range = range_of(degrees, 0, {-3600, 3600}, "degrees");
  return random_affine({.degrees = {-range[1], -range[0]}, .interpolation = interpolation},
                       probability);
}

Augment random_erasing(double probability, const ErasingOptions& options) {
  return AugmentAccess::make(
      [scale = checked(options.scale, {0, 1}, "scale"),
       ratio = checked(options.ratio, {1e-6, 1e6}, "ratio")](Canvas& canvas, Random& random) {
        constexpr int attempts = 10;
        for (int attempt = 0; attempt < attempts; ++attempt) {
          const double area = drawn(scale, random) * canvas.height() * canvas.width();
          const double tallness = detail::log_uniform(ratio[0], ratio[1], random);
          const std::int64_t height = detail::rounded(std::sqrt(area * tallness));
          const std::int64_t width = detail::rounded(std::sqrt(area / tallness));
          if (height >= canvas.height() || width >= canvas.width()) continue;
          const detail::Range rows = detail::anywhere(height, canvas.height(), random);
          return canvas.erase(detail::anywhere(width, canvas.width(), random), rows);
        }
      },
      probability);
}

}  // namespace hodcart
