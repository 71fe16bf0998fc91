#pragma once

#include <hodcart/image.hpp>

#include "decode/opened_image.hpp"
#include "kernels/neighbours.hpp"
#include "kernels/resize.hpp"

namespace hodcart::detail {

/// How the axes of an image become those of the result.
struct CropPlan {
  AxisPlan x;
  AxisPlan y;
  bool is_transposed = false;  // The image's rows become the result's columns.
};

/// What a Geometry knows.
struct Moves {
  /// The plan for an image that is stored with that orientation.
  [[nodiscard]] CropPlan stored_as(int orientation) const;

  int width = 0;  // Of the upright image, as is the plan.
  int height = 0;
  CropPlan upright;
  int target_orientation = 1;  // In which masks and boxes are stored.
  std::vector<Affine> warps{};
  std::int64_t mask_fill = 0;
  std::int64_t max_pixels = 0;
  bool turns_upright = true;
  bool is_ragged = false;
};

/// Draws the crop, and then the flips.
Moves plan_moves(const Header& header, const ImageOptions& options, Random& random);

/// The part of an axis that is no padding, and its place in the result.
struct VisiblePart {
  explicit VisiblePart(const AxisPlan& whole);
  AxisPlan axis;
  Range place;
};

/// A run of `size` within `length`.
Range anywhere(std::int64_t size, int length, Random& random);
/// Uniform in its logarithm.
double log_uniform(double low, double high, Random& random);
/// Python's round: halves go to the even neighbour.
inline std::int64_t rounded(double number) { return std::llrint(number); }

}  // namespace hodcart::detail
