#pragma once

// Datasets of images. Each has the cache of `ImageOptions`, and names the file in its errors.

#include <filesystem>
#include <hodcart/image.hpp>
#include <hodcart/loader.hpp>
#include <hodcart/tar_shards.hpp>

namespace hodcart {

namespace detail {
class ImageSource;
}  // namespace detail

/// Images with the fields "image" and "label". Any thread may call any method.
class ImageDataset : public Dataset {
 public:
  [[nodiscard]] std::int64_t size() const override;
  [[nodiscard]] std::vector<Field> fields() const override;
  /// Throws Error, naming the file, for an image that cannot be read.
  void fill(Row& row) const override;
  /// True unless a class derives from the library's own, or `augment` has a step of yours.
  [[nodiscard]] bool is_constant() const override;
  [[nodiscard]] std::string fingerprint() const override;
  /// \private
  void add_provenance(detail::Provenance& provenance) const override;
  /// \private
  void fetch_ahead(std::int64_t index, std::int64_t epoch,
                   detail::Fetching& fetching) const override;
  [[nodiscard]] std::string name_of(std::int64_t index) const override;
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override;

  /// Both throw Error for an index out of range. An image in a shard is "shard.tar/member".
  [[nodiscard]] std::filesystem::path path(std::int64_t index) const;
  [[nodiscard]] std::int64_t label(std::int64_t index) const;
  /// A label is an index into these. There are none where the labels came as numbers.
  [[nodiscard]] const std::vector<std::string>& classes() const;

  /// The same examples with each file's bytes as "image". Split that, and each part can have its
  /// own options in `decoded_images`.
  [[nodiscard]] std::shared_ptr<const Dataset> encoded() const;

  /// \private
  ImageDataset(const ImageOptions& options, std::shared_ptr<const detail::ImageSource> source);

 private:
  [[nodiscard]] bool is_plain() const;

  std::shared_ptr<const detail::ImageSource> source_;
  std::shared_ptr<const Dataset> decoded_;
};

struct ImageFolderOptions {
  /// The classes, in the order of their labels. One may lack its folder. By default, the folders.
  std::vector<std::string> classes{};
  /// The only ones that count, such as ".jpg". By default every image does, whatever its name.
  std::vector<std::string> extensions{};
};

/// A folder with a sub-folder for each class, in torchvision's order.
class ImageFolder : public ImageDataset {
 public:
  /// Lists the files. Throws Error for a missing folder, or one that is no class.
  explicit ImageFolder(const std::filesystem::path& root, const ImageOptions& options = {},
                       const ImageFolderOptions& folder = {});
};

struct ImageShardOptions {
  /// The member that is the image, such as "left.png". By default the one that fits best.
  std::string picture{};
  /// The member that is the label, such as "coarse.cls"; "json:KEY" for a key of the example's
  /// JSON; or "" for none. By default "cls", "cls2", or a key such as "label".
  std::optional<std::string> label{};
  /// For labels that are names. By default all that occur, sorted.
  std::vector<std::string> classes{};
  TarShardOptions shards{};
};

/// The images of `tar_shards`: "x.jpg" is one, and "x.cls" holds its label. Shards without labels
/// give -1.
class ImageShards : public ImageDataset {
 public:
  /// Indexes the shards, in the order given. Throws Error for one that is cut or ambiguous.
  explicit ImageShards(const std::vector<std::filesystem::path>& shards,
                       const ImageOptions& options = {}, const ImageShardOptions& members = {});
};

/// From a manifest of one's own. There is a label for each path.
[[nodiscard]] std::shared_ptr<ImageDataset> image_files(
    const std::vector<std::filesystem::path>& paths, const std::vector<std::int64_t>& labels,
    const ImageOptions& options = {});
[[nodiscard]] inline std::shared_ptr<ImageDataset> image_files(
    const std::convertible_to<std::vector<std::string>> auto& paths,
    const std::vector<std::int64_t>& labels, const ImageOptions& options = {}) {
  return image_files(std::vector<std::filesystem::path>(paths.begin(), paths.end()), labels,
                     options);
}

enum class BoxFormat {
  xyxy,  ///< Two corners.
  xywh,  ///< The upper left corner and the size, as COCO has them.
};

/// The fields that move with an image. Each keeps its name. Numbers are in pixels, and may also
/// come from a key of a field of JSON: "json:boxes" gives a field "boxes".
struct ImageTargets {
  /// A file's bytes, or ids of [height, width]. It becomes int64.
  std::string mask{};
  /// They become ragged float32 [n, 4], as x1, y1, x2, y2, and are clipped.
  std::string boxes{};
  BoxFormat box_format = BoxFormat::xyxy;
  /// One for each box. With them, a box that is left with less than a pixel goes, and its label
  /// too.
  std::string labels{};
  /// They become ragged float32 [n, 2], and are not clipped.
  std::string points{};
  /// Whether each point has a third number, as COCO's do. It becomes 0 outside the result.
  bool has_visibility = false;
  /// For each point of an object, which one it is in a mirror. Flips need it, even if it is empty.
  std::optional<std::vector<int>> mirrored_points{};
  /// More images of the same size, such as a stereo pair's other half. They get the same crop,
  /// flips and steps.
  std::vector<std::string> partners{};
};

/// The same examples, in which `field` has become "image". It holds a file's bytes, or uint8 pixels
/// of [height, width, channels], [channels, height, width] or [height, width].
[[nodiscard]] std::shared_ptr<Dataset> decoded_images(std::shared_ptr<const Dataset> dataset,
                                                      const std::string& field,
                                                      const ImageOptions& options = {},
                                                      const ImageTargets& targets = {});

struct ImageView {
  std::string name;
  ImageOptions options{};
};

/// The same examples, with a field for each view in place of `field`, which is decoded once. Each
/// view has random numbers of its own.
[[nodiscard]] std::shared_ptr<Dataset> image_views(std::shared_ptr<const Dataset> dataset,
                                                   const std::string& field,
                                                   const std::vector<ImageView>& views);

struct MaskPairOptions {
  /// The examples, by their paths in both folders, without suffix or extension. By default, all.
  std::vector<std::string> names{};
  /// What follows the name, as in "aachen_1_leftImg8bit.png". Files without it are passed over.
  std::string picture_suffix{};
  std::string mask_suffix{};
};

/// "image" and "mask", from the files that have the same name in two folders, in the names' order.
/// One without its partner is a bad example.
[[nodiscard]] std::shared_ptr<Dataset> images_with_masks(const std::filesystem::path& images,
                                                         const std::filesystem::path& masks,
                                                         const ImageOptions& options = {},
                                                         const MaskPairOptions& pairs = {});

/// "image", "image_id", and the ragged "boxes" and "labels". Crowds are left out, and so is a box
/// that has less than a pixel in height or width once it has moved.
class CocoBoxes : public Dataset {
 public:
  /// A label is an index into both. By default the categories are in the order of their ids.
  [[nodiscard]] virtual const std::vector<std::string>& classes() const = 0;
  [[nodiscard]] virtual const std::vector<std::int64_t>& category_ids() const = 0;
};

struct CocoOptions {
  /// The categories' names, in the order of their labels. One that the file lacks has the id -1.
  std::vector<std::string> classes{};
  /// Whether the boxes are fractions of their image's width and height. By default they are
  /// pixels, and a file in which most look like fractions is an error.
  std::optional<bool> fractions{};
};

/// From COCO's JSON, in the order of the images' ids. Throws Error for a bad file.
[[nodiscard]] std::shared_ptr<CocoBoxes> coco_boxes(const std::filesystem::path& images,
                                                    const std::filesystem::path& annotations,
                                                    const ImageOptions& options = {},
                                                    const CocoOptions& coco = {});

}  // namespace hodcart
