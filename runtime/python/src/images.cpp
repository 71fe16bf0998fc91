#include <hodcart/vision.hpp>

#include "define.hpp"
#include "tar_options.hpp"

namespace hodcart {

BOOST_DESCRIBE_ENUM(Crop, none, center, random_resized, random, letterbox, own_size)
BOOST_DESCRIBE_ENUM(Interpolation, nearest, bilinear)
BOOST_DESCRIBE_ENUM(BoxFormat, xyxy, xywh)
HODCART_MEMBERS(ImageOptions, size, crop, flip, mean, std, dtype, channels_last, scale, ratio,
                center_fraction, exif_orientation, scaled_decode, max_pixels, cache_bytes, channels,
                vertical_flip, short_side, padding, fill, mask_fill, upright_targets, augment)
HODCART_MEMBERS(ImageFolderOptions, classes, extensions)
HODCART_MEMBERS(ImageShardOptions, picture, label, classes, shards)
HODCART_MEMBERS(ImageTargets, mask, boxes, box_format, labels, points, has_visibility,
                mirrored_points, partners)
HODCART_MEMBERS(ImageView, name, options)
HODCART_MEMBERS(MaskPairOptions, names, picture_suffix, mask_suffix)
HODCART_MEMBERS(CocoOptions, classes, fractions)
HODCART_MEMBERS(JitterOptions, brightness, contrast, saturation, hue)
HODCART_MEMBERS(BlurOptions, kernel_size, sigma)
HODCART_MEMBERS(AffineOptions, degrees, translate, scale, shear_x, shear_y, interpolation)
HODCART_MEMBERS(RandAugmentOptions, operations, magnitude, interpolation)
HODCART_MEMBERS(ErasingOptions, scale, ratio)
HODCART_MEMBERS(MixupOptions, classes, mixup_alpha, cutmix_alpha, smoothing, probability, image,
                label)

namespace python {

template <>
struct Conversion<ImageSize> {
  static ImageSize from(const Argument& argument) {
    if (!py::isinstance<py::iterable>(argument.object)) return from_python<int>(argument);
    const auto [height, width] = from_python<std::array<int, 2>>(argument);
    return {height, width};
  }
};

template <>
struct Conversion<Spread> {
  static Spread from(const Argument& argument) {
    if (!py::isinstance<py::iterable>(argument.object)) return argument.real();
    const auto [low, high] = from_python<std::array<double, 2>>(argument);
    return {low, high};
  }
};

template <>
struct Conversion<Augment> {
  // The step's tensor lasts only during the call, so Python changes a copy.
  static Augment from(const Argument& argument) {
    if (py::isinstance<Augment>(argument.object)) return argument.object.cast<Augment>();
    const py::object step = from_package("_functions", "image_step")(argument.object);
    return [function = argument.part(step).function()](at::Tensor& image, Random& random) {
      const Random own(random());
      in_python([&] {
        image.copy_(
            result_in<at::Tensor>(function(py::make_tuple(python_tensor(image.clone()), own))));
      });
    };
  }
};

namespace {

using Chance = std::optional<double>;

void define_augments(py::module_& module) {
  const py::class_<Augment> step(
      module, "Augment",
      "One step of the option `augment`, as torchvision's transforms.v2 defines it.");
  define(
      module, "color_jitter(probability?)",
      "Changes brightness, contrast, saturation and hue, in a random order.",
      +[](Chance chance, const JitterOptions& options) {
        return color_jitter(options, chance.value_or(1));
      });
  define(
      module, "random_grayscale(probability?)", "Makes a share of the images grey.",
      +[](Chance chance) { return chance ? random_grayscale(*chance) : random_grayscale(); });
  define(
      module, "gaussian_blur(probability?)", "Blurs with a random sigma.",
      +[](Chance chance, const BlurOptions& options) {
        return gaussian_blur(options, chance.value_or(1));
      });
  define(
      module, "random_affine(probability?)", "Turns, shifts, scales and shears.",
      +[](Chance chance, const AffineOptions& options) {
        return random_affine(options, chance.value_or(1));
      });
  define(
      module, "random_rotation(degrees, probability?, interpolation?)",
      "Turns anticlockwise, about the centre.",
      +[](Spread degrees, Chance chance, Interpolation way) {
        return random_rotation(degrees, chance.value_or(1), way);
      });
  define(
      module, "rand_augment(probability?)", "RandAugment.",
      +[](Chance chance, const RandAugmentOptions& options) {
        return rand_augment(options, chance.value_or(1));
      });
  define(
      module, "trivial_augment(probability?, interpolation?)", "TrivialAugmentWide.",
      +[](Chance chance, Interpolation way) { return trivial_augment(chance.value_or(1), way); });
  define(
      module, "random_erasing(probability?)", "Erases a rectangle in a share of the images.",
      +[](Chance chance, const ErasingOptions& options) {
        return random_erasing(chance.value_or(0.5), options);
      });
  define(
      module, "mixup_cutmix()", "For a loader's `transform`: MixUp or CutMix, with soft labels.",
      +[](const MixupOptions& options) { return NativeTransform{mixup_cutmix(options)}; });
}

void define_labelled(py::module_& module) {
  DatasetClass<ImageDataset, Dataset>(module, "ImageDataset",
                                      R"(Images with the fields "image" and "label".)")
      .def(
          "path",
          [](const ImageDataset& self, std::int64_t index) {
            return from_package("_objects", "fsdecode")(py::bytes(self.path(index).native()));
          },
          py::arg("index"), "Where an example's file lies.")
      .def("label", &ImageDataset::label, py::arg("index"),
           "An example's label, without decoding it.")
      .def(
          "classes", [](const ImageDataset& self) { return to_python(self.classes()); },
          "What the labels mean.")
      .def(
          "encoded",
          [](const ImageDataset& self) { return std::const_pointer_cast<Dataset>(self.encoded()); },
          "The same examples with each file's bytes. Split that, and decode each part in its own "
          "way.");
  DatasetClass<ImageFolder, ImageDataset> folder(
      module, "ImageFolder", "A folder with a sub-folder for each class, in torchvision's order.");
  define_init(
      folder, "ImageFolder(root)",
      +[](const std::filesystem::path& root, const ImageOptions& options,
          const ImageFolderOptions& own) {
        return std::make_shared<ImageFolder>(root, options, own);
      });
  DatasetClass<ImageShards, ImageDataset> shards(module, "ImageShards",
                                                 "The images and labels of WebDataset's shards.");
  define_init(
      shards, "ImageShards(paths)",
      +[](const Paths& paths, const ImageOptions& options, const ImageShardOptions& own) {
        return std::make_shared<ImageShards>(paths, options, own);
      });
  define(
      module, "image_files(paths, labels)", "Images from a manifest, with a label for each path.",
      +[](const Paths& paths, const std::vector<std::int64_t>& labels,
          const ImageOptions& options) { return image_files(paths, labels, options); });
}

}  // namespace

void define_images(py::module_& module) {
  define_augments(module);
  define_labelled(module);
  define(module, "decoded_images(dataset, field)",
         R"(The same examples, in which a file's bytes or uint8 pixels have become "image".)",
         &decoded_images);
  define(module, "image_views(dataset, field, views)",
         "A field for each view, from one decode. `views` maps names to image options.",
         &image_views);
  define(module, "images_with_masks(images, masks)",
         R"("image" and "mask", from files of the same name in two folders.)", &images_with_masks);
  DatasetClass<CocoBoxes, Dataset>(module, "CocoBoxes", "What `coco_boxes` gives.")
      .def(
          "classes", [](const CocoBoxes& self) { return to_python(self.classes()); },
          "What the labels mean.")
      .def(
          "category_ids", [](const CocoBoxes& self) { return to_python(self.category_ids()); },
          "The file's id for each label.");
  define(module, "coco_boxes(images, annotations)",
         R"("image", "image_id", "boxes" and "labels", from COCO's JSON.)", &coco_boxes);
}

}  // namespace python
}  // namespace hodcart
