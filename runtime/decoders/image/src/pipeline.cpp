#include "pipeline.hpp"

#include <hodcart/detail/row_access.hpp>

#include "augment/canvas.hpp"
#include "decode/open.hpp"

namespace hodcart {
namespace detail {
namespace {

Surface surface_in(Row& row, std::size_t field, const ImageOptions& options, int height,
                   int width) {
  const Field& spec = RowAccess::field(row, field);
  const std::array<std::int64_t, 3> sizes{options.channels, height, width};
  const bool is_fixed = spec.extent == Extent::fixed;
  if (spec.dtype != options.dtype || spec.channels_last != options.channels_last ||
      (is_fixed && !std::ranges::equal(spec.shape, sizes))) {
    fail("field ", field,
         " does not fit these options: make it with hodcart::image_field(options)");
  }
  if (!is_fixed) row.resize(field, sizes);
  const std::size_t across = options.channels_last ? options.channels : 1;
  Surface surface{.first = RowAccess::take(row, field).data,
                  .is_bytes = options.dtype == at::kByte,
                  .channels = options.channels,
                  .x_step = across,
                  .y_step = across * width,
                  .channel_step = options.channels_last ? 1 : std::size_t{1} * height * width};
  for (int c = 0; c < options.channels && !surface.is_bytes; ++c) {
    surface.scale[c] = static_cast<float>(1 / (255 * options.std[c]));
    surface.offset[c] = static_cast<float>(-options.mean[c] / options.std[c]);
  }
  return surface;
}

int shrink_for(const CropPlan& plan) {
  int shrink = 8;
  while (shrink > 1 && (plan.x.source.size() < shrink * plan.x.resized ||
                        plan.y.source.size() < shrink * plan.y.resized))
    shrink /= 2;
  return shrink;
}

/// Whether the pixels need neither resizing nor mixing to grey.
bool is_copy(const AxisPlan& x, const AxisPlan& y, int channels) {
  return x.resized == x.source.size() && y.resized == y.source.size() && channels == 3;
}

void pad_around(const Surface& surface, const CropPlan& plan, Range columns, Range rows,
                const std::array<int, 3>& fill) {
  if (columns.size() == plan.x.size && rows.size() == plan.y.size) return;
  const std::size_t area = std::size_t{1} * plan.x.size * plan.y.size;
  if (surface.is_bytes && surface.channel_step == area) {
    // To fill whole planes of bytes is faster than to fill their narrow borders.
    for (int c = 0; c < surface.channels; ++c)
      std::fill_n(static_cast<std::uint8_t*>(surface.first) + c * area, area, fill[c]);
    return;
  }
  std::array<float, 3> padding{};
  for (int c = 0; c < 3; ++c)
    padding[c] = static_cast<float>(fill[c]) * surface.scale[c] + surface.offset[c];
  fill_rectangle(surface, {0, plan.x.size}, {0, rows.first}, padding);
  fill_rectangle(surface, {0, columns.first}, rows, padding);
  fill_rectangle(surface, {columns.end, plan.x.size}, rows, padding);
  fill_rectangle(surface, {0, plan.x.size}, {rows.end, plan.y.size}, padding);
}

void crop_into(Surface surface, const CropPlan& plan, PixelSource source, int shrink,
               const std::array<int, 3>& fill) {
  if (plan.is_transposed) std::swap(surface.x_step, surface.y_step);
  const VisiblePart x(plan.x);
  const VisiblePart y(plan.y);
  pad_around(surface, plan, x.place, y.place, fill);
  if (x.place.size() == 0 || y.place.size() == 0) {
    source({0, 1}, {0, 1}, shrink);  // Damage is an error whatever the crop.
    return;
  }
  if (is_copy(x.axis, y.axis, surface.channels)) {
    return copy_pixels(source(kept_range(x.axis), kept_range(y.axis), 1), x.axis, y.axis,
                       surface.from(x.place.first, y.place.first));
  }
  const Filter across(x.axis, shrink);
  const Filter down(y.axis, shrink);
  resize(source(across.source, down.source, shrink), across, down,
         surface.from(x.place.first, y.place.first));
}

}  // namespace

Geometry fill_image(const Header& header, PixelSource source, const ImageOptions& options, Row& row,
                    std::size_t field) {
  const auto moves = std::make_shared<Moves>(plan_moves(header, options, row.random()));
  const CropPlan plan = moves->stored_as(options.exif_orientation ? header.orientation : 1);
  const int shrink = options.scaled_decode && header.can_shrink ? shrink_for(plan) : 1;
  const int height = moves->upright.y.size;
  const int width = moves->upright.x.size;
  const Surface surface = surface_in(row, field, options, height, width);
  // Without resizing a canvas rounds nothing, and it is normalised faster than short rows are.
  constexpr int short_row = 128;
  const bool is_faster_on_canvas =
      is_copy(plan.x, plan.y, options.channels) && width <= short_row && !surface.is_bytes;
  if (options.augment.empty() && !is_faster_on_canvas) {
    crop_into(surface, plan, source, shrink, options.fill);
    return Geometry(moves);
  }
  Canvas canvas(height, width, options, moves->warps);
  crop_into(canvas.surface(), plan, source, shrink, options.fill);
  for (const Augment& step : options.augment) AugmentAccess::apply(step, canvas, row.random());
  canvas.store(surface);
  return Geometry(moves);
}

}  // namespace detail

Geometry decode_with_geometry(std::string_view bytes, const ImageOptions& options, Row& row,
                              std::size_t field) {
  static_cast<void>(image_field(options));
  if (options.cache_bytes > 0) {
    detail::fail(
        "cache_bytes needs a dataset to keep the images: use hodcart::decoded_images, or leave "
        "it at 0");
  }
  const auto image = detail::open_image(bytes, options.max_pixels);
  return detail::fill_image(image->header,
                            std::bind_front(&detail::OpenedImage::decode, image.get()), options,
                            row, field);
}

void decode_image(std::string_view bytes, const ImageOptions& options, Row& row,
                  std::size_t field) {
  decode_with_geometry(bytes, options, row, field);
}

}  // namespace hodcart
