// How masks, boxes and points follow an image.

#include "targets.hpp"

#include <hodcart/detail/row_access.hpp>

#include "decode/open.hpp"

namespace hodcart {
namespace detail {
namespace {

constexpr std::int32_t no_id = -1;

/// For each pixel of the result, the one under its centre, or -1 in padding.
std::vector<int> nearest_along(const AxisPlan& axis) {
  std::vector<int> places(axis.size);
  for (int i = 0; i < axis.size; ++i) {
    const std::int64_t kept = axis.first_kept + (axis.is_reversed ? axis.size - 1 - i : i);
    const double place =
        (static_cast<double>(kept) + 0.5) * axis.source.size() / static_cast<double>(axis.resized);
    places[i] = kept < 0 || kept >= axis.resized ? -1 : axis.source.first + static_cast<int>(place);
  }
  return places;
}

template <class T>
void crop_mask(const Mask& mask, const CropPlan& plan, T fill, T* out) {
  const std::vector<int> across = nearest_along(plan.is_transposed ? plan.y : plan.x);
  const std::vector<int> down = nearest_along(plan.is_transposed ? plan.x : plan.y);
  const std::size_t x_step = plan.is_transposed ? mask.header.width : 1;
  const std::size_t y_step = plan.is_transposed ? 1 : mask.header.width;
  const std::size_t width = across.size();
  for (std::size_t y = 0; y < down.size(); ++y, out += width) {
    if (down[y] < 0) {
      std::fill_n(out, width, fill);
    } else if (y > 0 && down[y] == down[y - 1]) {
      std::copy_n(out - width, width, out);
    } else {
      const std::uint16_t* line = mask.ids.data() + down[y] * y_step;
      std::ranges::transform(
          across, out, [=](int x) { return x < 0 ? fill : static_cast<T>(line[x * x_step]); });
    }
  }
}

template <class T>
void move_mask(const Mask& mask, const CropPlan& plan, const Moves& moves, T* out) {
  if (!std::in_range<T>(moves.mask_fill) || !std::in_range<T>(mask.highest)) {
    fail("the mask's field holds ", dtype_name(dtype_of<T>), ", which is too narrow for the id ",
         std::in_range<T>(mask.highest) ? moves.mask_fill : mask.highest);
  }
  const auto fill = static_cast<T>(moves.mask_fill);
  if (moves.warps.empty()) return crop_mask(mask, plan, fill, out);
  const int width = moves.upright.x.size;
  const int height = moves.upright.y.size;
  std::vector<std::int32_t> ids(std::size_t{1} * width * height);
  std::vector<std::int32_t> moved(ids.size());
  crop_mask(mask, plan, no_id, ids.data());
  for (const Affine& warp : moves.warps) {
    for (int y = 0; y < height; ++y)
      nearest_in_row(warp.inverse(), y, height,
                     std::span(moved).subspan(std::size_t{1} * y * width, width));
    for (std::int32_t& place : moved) place = place < 0 ? no_id : ids[place];
    ids.swap(moved);
  }
  std::ranges::transform(ids, out,
                         [=](std::int32_t id) { return id == no_id ? fill : static_cast<T>(id); });
}

at::Tensor copy_in_rows(const at::Tensor& numbers, std::int64_t width) {
  const at::Tensor rows =
      numbers.detach().to(at::kCPU, at::kDouble).reshape({numbers.numel() / width, width});
  return rows.clone(at::MemoryFormat::Contiguous);
}

using Interval = std::array<double, 2>;

Interval moved_along(const AxisPlan& axis, Interval interval) {
  for (double& end : interval) {
    end = (end - axis.source.first) * static_cast<double>(axis.resized) / axis.source.size() -
          static_cast<double>(axis.first_kept);
    if (axis.is_reversed) end = axis.size - end;
  }
  if (axis.is_reversed) std::swap(interval[0], interval[1]);
  return interval;
}

/// Returns false if that leaves only an edge of the range, which the interval lay beyond.
bool clip(Interval& interval, Range range) {
  const Interval before = interval;
  for (double& end : interval) end = std::clamp<double>(end, range.first, range.end);
  return interval[0] < interval[1] || interval == before;
}

std::array<double, 4> moved_box(const Moves& moves, const CropPlan& plan, const double* box) {
  Interval x = moved_along(plan.x, {box[0], box[2]});
  Interval y = moved_along(plan.y, {box[1], box[3]});
  bool is_inside_x = clip(x, VisiblePart(plan.x).place);
  bool is_inside_y = clip(y, VisiblePart(plan.y).place);
  if (plan.is_transposed) std::swap(x, y);
  for (const Affine& warp : moves.warps) {
    // A point or a line moves like any box, but a warp would give area to the edge that is left of
    // a box outside.
    if (!is_inside_x || !is_inside_y) break;
    const std::array corners{warp(x[0], y[0]), warp(x[1], y[0]), warp(x[0], y[1]),
                             warp(x[1], y[1])};
    const auto around = [&](int axis) {
      const auto [low, high] =
          std::minmax({corners[0][axis], corners[1][axis], corners[2][axis], corners[3][axis]});
      return Interval{low, high};
    };
    x = around(0);
    y = around(1);
    is_inside_x = clip(x, {0, moves.upright.x.size});
    is_inside_y = clip(y, {0, moves.upright.y.size});
  }
  return {x[0], y[0], x[1], y[1]};
}

}  // namespace

void check_target_size(std::int64_t width, std::int64_t height, int orientation, const Moves& moves,
                       std::string_view what) {
  const int wanted_width = orientation >= 5 ? moves.height : moves.width;
  const int wanted_height = orientation >= 5 ? moves.width : moves.height;
  if (width == wanted_width && height == wanted_height) return;
  const bool is_upright = orientation >= 5 && width == moves.width && height == moves.height;
  fail_damaged(what, " is ", width, " by ", height, ", but its image is ", wanted_width, " by ",
               wanted_height,
               is_upright
                   ? " as it is stored; if it was drawn on the upright image, set upright_targets"
                   : "");
}

void fill_mask(const Mask& mask, const Moves& moves, Row& row, std::size_t field) {
  const int orientation = moves.turns_upright && mask.header.orientation != 1
                              ? mask.header.orientation
                              : moves.target_orientation;
  check_target_size(mask.header.width, mask.header.height, orientation, moves, "the mask");
  const std::array<std::int64_t, 2> sizes{moves.upright.y.size, moves.upright.x.size};
  const Field& spec = RowAccess::field(row, field);
  if (spec.extent != Extent::fixed) {
    row.resize(field, sizes);
  } else if (!std::ranges::equal(spec.shape, sizes)) {
    fail("field ", quote(spec.name), " has shape ", at::IntArrayRef(spec.shape),
         ", but the mask has ", at::IntArrayRef(sizes),
         ": make it with hodcart::mask_field(options)");
  }
  const auto write_as = [&]<class T>(T /*type*/) {
    if (spec.dtype == dtype_of<T>)
      move_mask(mask, moves.stored_as(orientation), moves, row.uninitialized_span<T>(field).data());
    return spec.dtype == dtype_of<T>;
  };
  if (!write_as(std::int64_t()) && !write_as(std::int32_t()) && !write_as(std::int16_t()) &&
      !write_as(std::uint8_t())) {
    fail("a mask's field holds uint8, int16, int32 or int64, not ", dtype_name(spec.dtype));
  }
}

}  // namespace detail

void decode_mask(std::string_view bytes, const Geometry& geometry, Row& row, std::size_t field) {
  detail::fill_mask(detail::read_mask(bytes, geometry.moves().max_pixels), geometry.moves(), row,
                    field);
}

ImageSize Geometry::size() const { return {moves_->upright.y.size, moves_->upright.x.size}; }

bool Geometry::flipped() const {
  const detail::CropPlan plan = moves_->stored_as(moves_->target_orientation);
  bool is_mirrored = (plan.x.is_reversed != plan.y.is_reversed) != plan.is_transposed;
  for (const detail::Affine& warp : moves_->warps) {
    const auto [x, y] = warp(0, 0);
    const auto across = warp(1, 0);
    const auto down = warp(0, 1);
    if ((across[0] - x) * (down[1] - y) < (across[1] - y) * (down[0] - x))
      is_mirrored = !is_mirrored;
  }
  return is_mirrored;
}

at::Tensor Geometry::points(const at::Tensor& points) const {
  if (!points.defined() || (points.numel() > 0 && (points.dim() != 2 || points.size(1) != 2))) {
    detail::fail("points have the shape [n, 2], not ",
                 points.defined() ? points.sizes() : at::IntArrayRef());
  }
  const at::Tensor moved = detail::copy_in_rows(points, 2);
  const detail::CropPlan plan = moves_->stored_as(moves_->target_orientation);
  for (std::int64_t i = 0; i < moved.size(0); ++i) {
    double* point = moved.mutable_data_ptr<double>() + 2 * i;
    std::array place{detail::moved_along(plan.x, {point[0], point[0]})[0],
                     detail::moved_along(plan.y, {point[1], point[1]})[0]};
    if (plan.is_transposed) std::swap(place[0], place[1]);
    for (const detail::Affine& warp : moves_->warps) place = warp(place[0], place[1]);
    std::ranges::copy(place, point);
  }
  return moved.to(points.device(), at::kFloat);
}

at::Tensor Geometry::boxes(const at::Tensor& boxes) const {
  if (!boxes.defined() || (boxes.numel() > 0 && (boxes.dim() != 2 || boxes.size(1) != 4))) {
    detail::fail("boxes have the shape [n, 4], not ",
                 boxes.defined() ? boxes.sizes() : at::IntArrayRef());
  }
  const at::Tensor moved = detail::copy_in_rows(boxes, 4);
  const detail::CropPlan plan = moves_->stored_as(moves_->target_orientation);
  for (std::int64_t i = 0; i < moved.size(0); ++i) {
    double* box = moved.mutable_data_ptr<double>() + 4 * i;
    if (!(box[0] <= box[2] && box[1] <= box[3])) {
      detail::fail_damaged("box ", i, " is ", at::ArrayRef<double>(box, 4),
                           ", but a box is x1, y1, x2, y2, with x1 <= x2 and y1 <= y2");
    }
    std::ranges::copy(detail::moved_box(*moves_, plan, box), box);
  }
  return moved.to(boxes.device(), boxes.scalar_type() == at::kDouble ? at::kDouble : at::kFloat);
}

}  // namespace hodcart
