#include "canvas.hpp"

#include <ATen/ops/from_blob.h>

#include <numbers>

namespace hodcart::detail {

Canvas::Canvas(int height, int width, const ImageOptions& options, std::vector<Affine>& warps)
    : options_(options), warps_(warps), planes_{nullptr, options.channels, height, width} {
  memory_ = std::make_shared_for_overwrite<std::uint8_t[]>(planes_.size());
  planes_.first = memory_.get();
}

Surface Canvas::surface() const {
  return {planes_.first, true, planes_.channels, 1, static_cast<std::size_t>(planes_.width),
          planes_.area()};
}

const Planes& Canvas::planes() {
  erased_.clear();
  return planes_;
}

at::Tensor Canvas::tensor() {
  return at::from_blob(
      planes().first, {planes_.channels, planes_.height, planes_.width},
      [memory = memory_](void*) {}, at::kByte);
}

void Canvas::redraw(c10::function_ref<void(const Planes&, const Planes&)> draw) {
  auto memory = std::make_shared_for_overwrite<std::uint8_t[]>(planes_.size());
  Planes drawn = planes();
  drawn.first = memory.get();
  draw(planes_, drawn);
  planes_ = drawn;
  memory_ = std::move(memory);
}

void Canvas::warp(const Affine& move, Interpolation interpolation) {
  const Affine back = move.inverse();
  for (const auto& corner :
       {back(0, 0), back(width(), 0), back(0, height()), back(width(), height())}) {
    if (!(std::abs(corner[0]) < 0x1p30 && std::abs(corner[1]) < 0x1p30))
      fail("a warp shrinks the image to nothing");
  }
  redraw([&](const Planes& in, const Planes& out) {
    detail::warp(in, out, move, interpolation == Interpolation::bilinear, options_.fill);
  });
  warps_.push_back(move);
}

void Canvas::erase(Range columns, Range rows) {
  std::array<float, 3> mean{};
  for (int c = 0; c < 3; ++c)
    mean[c] = static_cast<float>(std::clamp(options_.mean[c], 0.0, 1.0) * 255 + 0.5);
  fill_rectangle(surface(), columns, rows, mean);
  erased_.emplace_back(columns, rows);
}

void Canvas::store(const Surface& surface) const {
  detail::store(planes_, surface);
  for (const auto& [columns, rows] : erased_) fill_rectangle(surface, columns, rows, {0, 0, 0});
}

Augment AugmentAccess::make(std::function<void(Canvas&, Random&)> apply, double probability) {
  if (!(probability >= 0 && probability <= 1)) fail("a probability is 0 to 1, not ", probability);
  Augment step;
  step.apply_ = std::move(apply);
  step.probability_ = probability;
  return step;
}

// A shear across, a shear down, a rotation and a scale, in that order.
Affine AffineParts::about(double x, double y) const {
  constexpr double radian = std::numbers::pi / 180;
  const double cosine = scale * std::cos(degrees * radian);
  const double sine = scale * std::sin(degrees * radian);
  const double across = -std::tan(shear_x * radian);
  const double down = -std::tan(shear_y * radian);
  const Affine sheared{1, across, 0, down, 1 + across * down, 0};
  Affine move{cosine * sheared.xx - sine * sheared.yx, cosine * sheared.xy - sine * sheared.yy, 0,
              sine * sheared.xx + cosine * sheared.yx, sine * sheared.xy + cosine * sheared.yy, 0};
  const auto [moved_x, moved_y] = move(x, y);
  move.x0 = x + shift_x - moved_x;
  move.y0 = y + shift_y - moved_y;
  return move;
}

}  // namespace hodcart::detail
