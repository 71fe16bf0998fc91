// RandAugment and TrivialAugmentWide, which choose among the same fourteen operations.

#include <numbers>

#include "../kernels/levels.hpp"
#include "canvas.hpp"

namespace hodcart {
namespace detail {
namespace {

constexpr int strongest = 30;

/// The operations at the strongest magnitude.
struct Extremes {
  double shear;
  double shift_x;
  double shift_y;
  double degrees;
  double factor;
  int bits_lost;
};

// Shifts and thresholds are cut to whole numbers, so this rounds as `torch.linspace` does.
float at_magnitude(float from, float to, int magnitude) {
  const double step = (to - from) / strongest;
  return static_cast<float>(magnitude < strongest / 2 ? from + step * magnitude
                                                      : to - step * (strongest - magnitude));
}

void apply_any(Canvas& canvas, const Extremes& most, int magnitude, Interpolation interpolation,
               Random& random) {
  enum Operation {
    identity,
    shear_x,
    shear_y,
    shift_x,
    shift_y,
    rotation,
    brightness,
    saturation,
    contrast,
    sharpness,
    posterizing,
    solarizing,
    autocontrasting,
    equalizing,
    count
  };
  const auto operation = static_cast<Operation>(random.integer(0, count));
  const double strength = 1.0 * magnitude / strongest;
  const double either_way = random.bernoulli() ? -strength : strength;
  const double slant = std::atan(either_way * most.shear) * 180 / std::numbers::pi;
  const auto factor = static_cast<float>(1 + either_way * most.factor);
  const auto shift = [&](double largest) {
    return std::copysign(std::trunc(at_magnitude(0, static_cast<float>(largest), magnitude)),
                         either_way);
  };
  const auto warp = [&](const AffineParts& parts) {
    canvas.warp(parts.about(0, 0), interpolation);
  };
  switch (operation) {
    case shear_x:
      return warp({.shear_x = slant});
    case shear_y:
      return warp({.shear_y = slant});
    case shift_x:
      return canvas.warp({.x0 = shift(most.shift_x)}, Interpolation::nearest);
    case shift_y:
      return canvas.warp({.y0 = shift(most.shift_y)}, Interpolation::nearest);
    case rotation:
      return canvas.warp(AffineParts{-either_way * most.degrees}.about(canvas.width() / 2.0,
                                                                       canvas.height() / 2.0),
                         interpolation);
    case brightness:
      return adjust_brightness(canvas.planes(), factor);
    case saturation:
      return adjust_saturation(canvas.planes(), factor);
    case contrast:
      return adjust_contrast(canvas.planes(), factor);
    case sharpness:
      return canvas.redraw([&](const Planes& in, const Planes& out) { sharpen(in, out, factor); });
    case posterizing:
      return posterize(canvas.planes(), 8 - static_cast<int>(rounded(strength * most.bits_lost)));
    case solarizing:
      return solarize(canvas.planes(), 255 * at_magnitude(1, 0, magnitude));
    case autocontrasting:
      return autocontrast(canvas.planes());
    case equalizing:
      return equalize(canvas.planes());
    case identity:
    case count:
      return;
  }
}

}  // namespace
}  // namespace detail

Augment rand_augment(const RandAugmentOptions& options, double probability) {
  if (options.operations < 0 || options.magnitude < 0 || options.magnitude > detail::strongest) {
    detail::fail("rand_augment takes 0 or more operations and a magnitude from 0 to 30, not ",
                 options.operations, " and ", options.magnitude);
  }
  return detail::AugmentAccess::make(
      [options](detail::Canvas& canvas, Random& random) {
        constexpr double shift = 150.0 / 331;
        const detail::Extremes most{0.3, shift * canvas.width(), shift * canvas.height(), 30, 0.9,
                                    4};
        for (int i = 0; i < options.operations; ++i)
          detail::apply_any(canvas, most, options.magnitude, options.interpolation, random);
      },
      probability);
}

Augment trivial_augment(double probability, Interpolation interpolation) {
  return detail::AugmentAccess::make(
      [interpolation](detail::Canvas& canvas, Random& random) {
        const auto magnitude = static_cast<int>(random.integer(0, detail::strongest + 1));
        detail::apply_any(canvas, {0.99, 32, 32, 135, 0.99, 6}, magnitude, interpolation, random);
      },
      probability);
}

}  // namespace hodcart
