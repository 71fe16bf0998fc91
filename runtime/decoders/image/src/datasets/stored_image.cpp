#include "stored_image.hpp"

#include <hodcart/detail/decoders.hpp>
#include <hodcart/detail/schema.hpp>

#include "../decode/open.hpp"

namespace hodcart::detail {
namespace {

bool counts_channels(std::int64_t size) { return size == 1 || size == 3 || size == 4; }

/// Pixels that lie in an example's memory.
class StoredPixels final : public OpenedImage {
 public:
  StoredPixels(const Example& example, const Field& field, std::int64_t max_pixels)
      : first_(example.span<std::uint8_t>(field.name).data()) {
    const at::IntArrayRef sizes = example.sizes(field.name);
    const bool has_channels_first =
        sizes.size() == 3 && (field.channels_last || (field.shape[2] < 0 && field.shape[0] > 0) ||
                              !counts_channels(sizes[2]));
    const std::int64_t channels = sizes.size() == 2 ? 1 : sizes[has_channels_first ? 0 : 2];
    if (!counts_channels(channels))
      fail_unsupported("its pixels have the shape ", sizes, ", with neither 1, 3 nor 4 channels");
    const std::int64_t height = sizes[has_channels_first ? 1 : 0];
    const std::int64_t width = sizes[has_channels_first ? 2 : 1];
    check_pixel_count(width, height, max_pixels);
    header = {static_cast<int>(width), static_cast<int>(height)};
    const bool is_planar = has_channels_first && !field.channels_last;
    pixel_step_ = is_planar ? 1 : channels;
    channel_step_ = is_planar ? width * height : 1;
    is_grey_ = channels == 1;
  }

  Pixels decode(Range columns, Range rows, int /*shrink*/) override {
    Pixels pixels(columns, rows);
    for (int y = rows.first; y < rows.end; ++y) {
      copy_as_rgb(first_ + (std::size_t{1} * y * header.width + columns.first) * pixel_step_,
                  pixel_step_, channel_step_, is_grey_, columns.size(),
                  pixels.at(columns.first, y));
    }
    return pixels;
  }

 private:
  const std::uint8_t* first_;
  std::size_t pixel_step_ = 0;
  std::size_t channel_step_ = 0;
  bool is_grey_ = false;
};

}  // namespace

Field stored_image_field(const Dataset& dataset, const std::string& name) {
  Field field = field_to_decode(dataset, name);
  const bool has_pixels =
      field.dtype == at::kByte && (field.shape.size() == 2 || field.shape.size() == 3);
  if (!holds_bytes(field) && !has_pixels) {
    fail("an image is a file's bytes, or uint8 pixels of [height, width, channels], but not ",
         describe(field));
  }
  return field;
}

std::unique_ptr<OpenedImage> open_image_in(const Example& example, const Field& field,
                                           std::int64_t max_pixels) {
  if (holds_bytes(field)) return open_image(example.text(field.name), max_pixels);
  return std::make_unique<StoredPixels>(example, field, max_pixels);
}

Mask read_mask_in(const Example& example, const std::string& field, std::int64_t max_pixels) {
  const at::IntArrayRef sizes = example.sizes(field);
  if (sizes.size() == 1) return read_mask(example.text(field), max_pixels);
  check_pixel_count(sizes[1], sizes[0], max_pixels);
  const at::Tensor ids = example.tensor(field).to(at::kLong);
  Mask mask{{static_cast<int>(sizes[1]), static_cast<int>(sizes[0])}, {}};
  for (const std::int64_t id : std::span(ids.const_data_ptr<std::int64_t>(), ids.numel()))
    mask.add(id);
  return mask;
}

}  // namespace hodcart::detail
