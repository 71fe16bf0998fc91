#pragma once

// Changes in which a pixel depends on others. Each writes a second image of the same size.

#include <span>

#include "pixels.hpp"

namespace hodcart::detail {

/// x' = xx x + xy y + x0, and likewise y'. A pixel's centre lies half a unit from its corner.
struct Affine {
  [[nodiscard]] std::array<double, 2> operator()(double x, double y) const {
    return {xx * x + xy * y + x0, yx * x + yy * y + y0};
  }
  [[nodiscard]] Affine inverse() const;

  double xx = 1, xy = 0, x0 = 0;
  double yx = 0, yy = 1, y0 = 0;
};

/// A factor of 1 changes nothing.
void sharpen(const Planes& in, const Planes& out, float factor);
/// The image is mirrored at its edges, so the kernel is less than twice as long as its sides.
void blur(const Planes& in, const Planes& out, int kernel_size, double sigma);
/// `move` takes a point of `in` to its place in `out`.
void warp(const Planes& in, const Planes& out, const Affine& move, bool is_bilinear,
          const std::array<int, 3>& fill);
/// For each pixel of a row, the place in its plane of the nearest that `back` leads to, or -1.
void nearest_in_row(const Affine& back, int row, int height, std::span<std::int32_t> places);

}  // namespace hodcart::detail
