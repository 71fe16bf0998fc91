#pragma once

// JPEG, PNG and WebP files to rows, in one pass.

#include <array>
#include <filesystem>
#include <hodcart/loader.hpp>

namespace hodcart {

enum class Crop {
  none,            ///< The whole picture, stretched to the square.
  center,          ///< For evaluation: torchvision's Resize and then CenterCrop.
  random_resized,  ///< torchvision's RandomResizedCrop.
};

struct ImageOptions {
  /// The side of the square.
  int size = 224;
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
  /// A picture with more is refused from its header.
  std::int64_t max_pixels = 180'000'000;
  /// A dataset keeps decoded pictures, at 3 bytes a pixel, until they fill this.
  std::int64_t cache_bytes = 0;
};

/// The field that `decode_image` fills. Throws Error for a bad option.
[[nodiscard]] Field image_field(const ImageOptions& options, std::string name = "image");

/// For a dataset's `fill`: decodes a file's bytes, then crops, resizes, flips and normalises into a
/// field that `image_field` made with the same options. Throws Error for a bad picture.
void decode_image(std::string_view bytes, const ImageOptions& options, Row& row,
                  std::size_t field = 0);

namespace detail {
struct ImageIndex;
class PictureCache;
}  // namespace detail

/// Pictures with the fields "image" and "label". Any thread may call any method.
class ImageDataset : public Dataset {
 public:
  [[nodiscard]] std::int64_t size() const override;
  [[nodiscard]] std::vector<Field> fields() const override;
  /// Throws Error, naming the file, for a picture that cannot be read.
  void fill(Row& row) const override;
  /// True unless a class derives from the library's own.
  [[nodiscard]] bool is_constant() const override;
  [[nodiscard]] std::string fingerprint() const override { return fingerprint_; }

  /// Both throw Error for an index out of range. A picture in a shard is "shard.tar/member".
  [[nodiscard]] std::filesystem::path path(std::int64_t index) const;
  [[nodiscard]] std::int64_t label(std::int64_t index) const;

 protected:
  ImageDataset(const ImageOptions& options, detail::ImageIndex index);

  std::shared_ptr<const detail::ImageIndex> index_;

 private:
  ImageOptions options_;
  std::string fingerprint_;
  std::shared_ptr<detail::PictureCache> cache_;
};

/// A folder with a sub-folder for each class, in torchvision's order.
class ImageFolder : public ImageDataset {
 public:
  /// Lists the files. Throws Error for a missing folder, or a class without pictures.
  explicit ImageFolder(const std::filesystem::path& root, const ImageOptions& options = {});

  /// A label is an index into these.
  [[nodiscard]] const std::vector<std::string>& classes() const;
};

/// Uncompressed WebDataset shards: "x.jpg" is a picture, and "x.cls" holds its label. Shards
/// without labels give -1.
class ImageShards : public ImageDataset {
 public:
  /// Indexes the shards, in the order given. Throws Error for one that is cut or compressed.
  explicit ImageShards(const std::vector<std::filesystem::path>& shards,
                       const ImageOptions& options = {});
};

}  // namespace hodcart
