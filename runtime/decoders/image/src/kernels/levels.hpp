#pragma once

// Changes of an image's levels, in place, with the rounding of torchvision's for uint8.

#include "pixels.hpp"

namespace hodcart::detail {

/// A factor of 1 changes nothing.
void adjust_brightness(const Planes& planes, float factor);
void adjust_contrast(const Planes& planes, float factor);
void adjust_saturation(const Planes& planes, float factor);
/// In turns.
void adjust_hue(const Planes& planes, float shift);
void turn_grey(const Planes& planes);
void posterize(const Planes& planes, int bits);
void solarize(const Planes& planes, float threshold);
void autocontrast(const Planes& planes);
void equalize(const Planes& planes);

}  // namespace hodcart::detail
