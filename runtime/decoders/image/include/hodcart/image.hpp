#pragma once

// One image, and its mask and boxes, from a file's bytes to a row.

#include <hodcart/augment.hpp>
#include <hodcart/row.hpp>

namespace hodcart {

enum class Crop {
  none,            ///< The whole image, stretched to the size.
  center,          ///< For evaluation: torchvision's Resize and then CenterCrop.
  random_resized,  ///< torchvision's RandomResizedCrop.
  random,          ///< Its RandomResize, by `short_side`, and then RandomCrop, padded where needed.
  letterbox,       ///< The whole image in its own proportions, centred between padding.
  own_size,        ///< The image as it is, or by `short_side`. The field is ragged.
};

/// One number, or `{height, width}`.
struct ImageSize {
  ImageSize(int side = 224) : height(side), width(side) {}
  ImageSize(int rows, int columns) : height(rows), width(columns) {}

  int height;
  int width;
};

struct ImageOptions {
  ImageSize size{};
  Crop crop = Crop::none;
  /// Mirrors half of the examples, left to right.
  bool flip = false;
  /// For R, G and B, after scaling to 0..1.
  std::array<double, 3> mean{0, 0, 0};
  std::array<double, 3> std{1, 1, 1};

  /// `at::kByte` gives 0..255, and takes no mean or std.
  at::ScalarType dtype = at::kFloat;
  bool channels_last = false;
  /// For `random_resized`: the ranges of the crop's share of the area, and of its width over
  /// height.
  std::array<double, 2> scale{0.08, 1.0};
  std::array<double, 2> ratio{3.0 / 4, 4.0 / 3};
  /// For `center`: the crop's share of the shorter side. The default is 224 of 256.
  double center_fraction = 0.875;
  bool exif_orientation = true;
  /// Decodes a large JPEG at a half, a quarter or an eighth of its size: faster and less exact.
  bool scaled_decode = false;
  /// An image with more is refused from its header.
  std::int64_t max_pixels = 180'000'000;
  /// A dataset keeps decoded images, at 3 bytes a pixel, until they fill this.
  std::int64_t cache_bytes = 0;

  /// 3 for RGB, or 1 for grey, which takes the first `mean` and `std`.
  int channels = 3;
  /// Mirrors half of the examples, top to bottom.
  bool vertical_flip = false;
  /// For `random` and `own_size`: the shorter side is scaled to a length from the first number up
  /// to the second. By default it stays as it is.
  std::array<int, 2> short_side{0, 0};
  /// For `random`: pixels that are added on each side before the crop.
  int padding = 0;
  /// R, G and B, from 0 to 255, for padding and for what a warp uncovers; and a mask's id there.
  std::array<int, 3> fill{0, 0, 0};
  std::int64_t mask_fill = 255;
  /// Whether masks and boxes were drawn on the upright image, and not on the one that is stored.
  bool upright_targets = false;
  /// These follow the crop and the flips, in order, and come before normalising.
  std::vector<Augment> augment{};
};

namespace detail {
struct Moves;
}

/// Everything that moved one image's pixels: orientation, crop, scale, padding, flips and warps.
class Geometry {
 public:
  /// \private
  explicit Geometry(std::shared_ptr<const detail::Moves> moves) : moves_(std::move(moves)) {}

  /// Of the result.
  [[nodiscard]] ImageSize size() const;
  /// Where boxes of the image now are: [n, 4] as x1, y1, x2, y2, in float32 unless they were in
  /// float64. They are clipped, so one that has left the image has no area.
  [[nodiscard]] at::Tensor boxes(const at::Tensor& boxes) const;
  /// Where points of the image now are: float32 [n, 2] as x, y. They are not clipped. A pixel's
  /// centre is at its index and a half.
  [[nodiscard]] at::Tensor points(const at::Tensor& points) const;
  /// Whether the result is mirrored, so that left and right have swapped.
  [[nodiscard]] bool flipped() const;

  /// \private
  [[nodiscard]] const detail::Moves& moves() const { return *moves_; }

 private:
  std::shared_ptr<const detail::Moves> moves_;
};

/// The fields that `decode_image` and `decode_mask` fill. They throw Error for a bad option.
[[nodiscard]] Field image_field(const ImageOptions& options, std::string name = "image");
[[nodiscard]] Field mask_field(const ImageOptions& options, std::string name = "mask");

/// For a dataset's `fill`: decodes a file's bytes, then crops, resizes, flips, augments and
/// normalises into a field that `image_field` made with the same options. Throws Error for a bad
/// image, and for `cache_bytes`, since only a dataset has a cache.
void decode_image(std::string_view bytes, const ImageOptions& options, Row& row,
                  std::size_t field = 0);
/// The same, for an image that has a mask or boxes.
Geometry decode_with_geometry(std::string_view bytes, const ImageOptions& options, Row& row,
                              std::size_t field = 0);
/// Moves a grey or palette PNG, TIFF, GIF or BMP as its image moved, into a field of whole
/// numbers of [height, width]. Ids are kept exactly. Throws Error for a bad mask, or one of another
/// size.
void decode_mask(std::string_view bytes, const Geometry& geometry, Row& row, std::size_t field = 1);

}  // namespace hodcart
