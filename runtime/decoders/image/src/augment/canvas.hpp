#pragma once

#include <c10/util/FunctionRef.h>

#include "../crop.hpp"

namespace hodcart::detail {

/// An image as bytes, between its crop and its normalising.
class Canvas {
 public:
  /// Each is also added to `warps`.
  Canvas(int height, int width, const ImageOptions& options, std::vector<Affine>& warps);

  [[nodiscard]] int height() const { return planes_.height; }
  [[nodiscard]] int width() const { return planes_.width; }
  [[nodiscard]] Surface surface() const;

  /// Each of these is for a change.
  [[nodiscard]] const Planes& planes();
  [[nodiscard]] at::Tensor tensor();
  /// `draw` reads the first planes, and writes the second.
  void redraw(c10::function_ref<void(const Planes&, const Planes&)> draw);
  void warp(const Affine& move, Interpolation interpolation);
  void erase(Range columns, Range rows);

  void store(const Surface& surface) const;

 private:
  const ImageOptions& options_;
  std::vector<Affine>& warps_;
  std::shared_ptr<std::uint8_t[]> memory_;
  Planes planes_;
  /// No level need be the mean exactly, so the last ones are erased again after normalising.
  std::vector<std::pair<Range, Range>> erased_;
};

struct AugmentAccess {
  /// Throws Error for a bad probability.
  static Augment make(std::function<void(Canvas&, Random&)> apply, double probability);
  static bool is_users(const Augment& step) { return step.is_users_; }
  static void apply(const Augment& step, Canvas& canvas, Random& random) {
    if (step.probability_ == 1 || random.bernoulli(step.probability_)) step.apply_(canvas, random);
  }
};

/// torchvision's `affine`, with angles in degrees.
struct AffineParts {
  [[nodiscard]] Affine about(double x, double y) const;

  double degrees = 0;
  double shift_x = 0;
  double shift_y = 0;
  double scale = 1;
  double shear_x = 0;
  double shear_y = 0;
};

}  // namespace hodcart::detail
