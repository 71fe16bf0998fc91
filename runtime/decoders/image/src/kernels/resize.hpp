#pragma once

#include <vector>

#include "pixels.hpp"

namespace hodcart::detail {

/// How one axis of an image becomes one of the result.
struct AxisPlan {
  Range source;                 // The filter sees nothing outside it.
  std::int64_t resized = 0;     // The source is resized to this length,
  std::int64_t first_kept = 0;  // of which the result has the pixels from here,
  int size = 0;                 // this many, with padding where they lie outside,
  bool is_reversed = false;     // perhaps backwards.
};

/// Pillow's and ATen's antialiased bilinear filter along one axis. Output pixel i is the sum over
/// k below `taps` of `weights[i * taps + k]` times source pixel `firsts[i] + k`.
struct Filter {
  /// For an axis without padding.
  Filter(const AxisPlan& axis, int shrink);

  Range source;  // All that it reads.
  int taps = 0;
  std::vector<int> firsts;
  std::vector<float> weights;
};

/// Resizes, turns to grey if the surface has one channel, normalises and stores.
void resize(const Pixels& pixels, const Filter& x, const Filter& y, const Surface& surface);
/// What `resize` gives for a surface of three channels, where neither axis changes its scale.
void copy_pixels(const Pixels& pixels, const AxisPlan& x, const AxisPlan& y,
                 const Surface& surface);
/// Where in the source the pixels lie that such an axis keeps.
inline Range kept_range(const AxisPlan& axis) {
  const int first = axis.source.first + static_cast<int>(axis.first_kept);
  return {first, first + axis.size};
}
/// Normalises and stores.
void store(const Planes& planes, const Surface& surface);
/// Sets a rectangle's elements to a value for each channel.
void fill_rectangle(const Surface& surface, Range columns, Range rows,
                    const std::array<float, 3>& values);

}  // namespace hodcart::detail
