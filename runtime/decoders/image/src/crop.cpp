#include "crop.hpp"

#include <cmath>

namespace hodcart::detail {
namespace {

Range middle(std::int64_t wanted, int length) {
  const int size = static_cast<int>(std::clamp<std::int64_t>(wanted, 1, length));
  return {(length - size) / 2, (length - size) / 2 + size};
}

std::pair<Range, Range> random_rectangle(int width, int height, const ImageOptions& options,
                                         Random& random) {
  constexpr int attempts = 10;
  const auto [narrowest, widest] = options.ratio;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const double area = random.uniform(options.scale[0], options.scale[1]) * width * height;
    const double ratio = log_uniform(narrowest, widest, random);
    const std::int64_t w = rounded(std::sqrt(area * ratio));
    const std::int64_t h = rounded(std::sqrt(area / ratio));
    if (w < 1 || w > width || h < 1 || h > height) continue;
    const Range rows = anywhere(h, height, random);
    return {anywhere(w, width, random), rows};
  }
  return {middle(rounded(height * widest), width), middle(rounded(width / narrowest), height)};
}

// The side that has the least to spare gets its length first, and the other follows.
void plan_center(CropPlan& plan, double fraction) {
  const bool is_x_tighter = std::int64_t{plan.x.source.size()} * plan.y.size <=
                            std::int64_t{plan.y.source.size()} * plan.x.size;
  const AxisPlan tight = is_x_tighter ? plan.x : plan.y;
  const std::int64_t length = rounded(tight.size / fraction);
  for (AxisPlan* axis : {&plan.x, &plan.y}) {
    axis->resized = length * axis->source.size() / tight.source.size();
    axis->first_kept = rounded(static_cast<double>(axis->resized - axis->size) / 2);
  }
}

void plan_letterbox(CropPlan& plan) {
  const double scale =
      std::min(1.0 * plan.x.size / plan.x.source.size(), 1.0 * plan.y.size / plan.y.source.size());
  for (AxisPlan* axis : {&plan.x, &plan.y}) {
    axis->resized = std::max<std::int64_t>(rounded(scale * axis->source.size()), 1);
    axis->first_kept = -(axis->size - axis->resized) / 2;
  }
}

void scale_short_side(CropPlan& plan, const ImageOptions& options, Random& random) {
  const int shorter = std::min(plan.x.source.size(), plan.y.source.size());
  const auto [low, high] =
      options.short_side[0] > 0 ? options.short_side : std::array{shorter, shorter};
  const std::int64_t length = low == high ? low : random.integer(low, high);
  for (AxisPlan* axis : {&plan.x, &plan.y}) axis->resized = length * axis->source.size() / shorter;
}

CropPlan upright_plan(int width, int height, const ImageOptions& options, Random& random) {
  CropPlan plan{{{0, width}, options.size.width, 0, options.size.width},
                {{0, height}, options.size.height, 0, options.size.height}};
  if (options.crop == Crop::random_resized) {
    std::tie(plan.x.source, plan.y.source) = random_rectangle(width, height, options, random);
  } else if (options.crop == Crop::center) {
    plan_center(plan, options.center_fraction);
  } else if (options.crop == Crop::letterbox) {
    plan_letterbox(plan);
  } else if (options.crop == Crop::random) {
    scale_short_side(plan, options, random);
    for (AxisPlan* axis : {&plan.y, &plan.x}) {
      const std::int64_t spare = axis->resized + 2 * options.padding - axis->size;
      axis->first_kept =
          random.integer(std::min<std::int64_t>(spare, 0), std::max<std::int64_t>(spare, 0) + 1) -
          options.padding;
    }
  } else if (options.crop == Crop::own_size) {
    scale_short_side(plan, options, random);
    check_pixel_count(plan.x.resized, plan.y.resized,
                      std::min<std::int64_t>(options.max_pixels, 1 << 30));
    for (AxisPlan* axis : {&plan.x, &plan.y}) axis->size = static_cast<int>(axis->resized);
  }
  plan.x.is_reversed = options.flip && random.bernoulli();
  plan.y.is_reversed = options.vertical_flip && random.bernoulli();
  return plan;
}

void mirror(AxisPlan& axis, int length) {
  axis.source = {length - axis.source.end, length - axis.source.first};
  axis.first_kept = axis.resized - axis.size - axis.first_kept;
  axis.is_reversed = !axis.is_reversed;
}

}  // namespace

// It takes square roots because exp and log differ between C libraries:
// each random bit picks one geometric half of the range.
double log_uniform(double low, double high, Random& random) {
  constexpr int halvings = 20;
  const std::uint64_t bits = random();
  double factor = high / low;
  for (int bit = 0; bit < halvings; ++bit) {
    factor = std::sqrt(factor);
    if ((bits >> bit & 1) != 0) low *= factor;
  }
  return low;
}

Range anywhere(std::int64_t size, int length, Random& random) {
  const auto first = static_cast<int>(random.integer(0, length - size + 1));
  return {first, static_cast<int>(first + size)};
}

Moves plan_moves(const Header& header, const ImageOptions& options, Random& random) {
  const int orientation = options.exif_orientation ? header.orientation : 1;
  const int width = orientation >= 5 ? header.height : header.width;
  const int height = orientation >= 5 ? header.width : header.height;
  return {.width = width,
          .height = height,
          .upright = upright_plan(width, height, options, random),
          .target_orientation = options.upright_targets ? 1 : orientation,
          .mask_fill = options.mask_fill,
          .max_pixels = options.max_pixels,
          .turns_upright = options.exif_orientation,
          .is_ragged = options.crop == Crop::own_size};
}

CropPlan Moves::stored_as(int orientation) const {
  CropPlan plan = upright;
  plan.is_transposed = orientation >= 5;
  if (plan.is_transposed) std::swap(plan.x, plan.y);
  if (orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8) {
    mirror(plan.x, plan.is_transposed ? height : width);
  }
  if (orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7) {
    mirror(plan.y, plan.is_transposed ? width : height);
  }
  return plan;
}

VisiblePart::VisiblePart(const AxisPlan& whole) : axis(whole) {
  const auto clipped = [&](std::int64_t resized_place) {
    return static_cast<int>(
        std::clamp<std::int64_t>(resized_place - whole.first_kept, 0, whole.size));
  };
  place = {clipped(0), clipped(whole.resized)};
  axis.first_kept += place.first;
  axis.size = place.size();
  if (whole.is_reversed) place = {whole.size - place.end, whole.size - place.first};
}

}  // namespace hodcart::detail
