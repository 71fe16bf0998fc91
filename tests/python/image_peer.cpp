// The C++ side of the tests against Pillow and torchvision.

#include <hodcart/file_dataset.hpp>
#include <hodcart/tables.hpp>
#include <hodcart/vision.hpp>

#include "requests.hpp"

using namespace hodcart;
using namespace testing;

namespace {

Spread spread_in(const Dict& step, const char* key) {
  if (!step.contains(key)) return {};
  if (step[key].kind() != Value::Kind::tuple) return step[key].as<double>();
  return {step[key][0].as<double>(), step[key][1].as<double>()};
}

Augment augment_in(const Dict& step) {
  using Pair = std::array<double, 2>;
  const auto name = step["name"].as<std::string>();
  const double chance = option_in(step, "p", 1.0);
  const Interpolation way =
      step.contains("bilinear") ? Interpolation::bilinear : Interpolation::nearest;
  if (name == "jitter") {
    return color_jitter({spread_in(step, "brightness"), spread_in(step, "contrast"),
                         spread_in(step, "saturation"), spread_in(step, "hue")},
                        chance);
  }
  if (name == "affine") {
    return random_affine({spread_in(step, "degrees"), option_in<Pair>(step, "translate"),
                          option_in(step, "scale", Pair{1, 1}), spread_in(step, "shear_x"),
                          spread_in(step, "shear_y"), way},
                         chance);
  }
  if (name == "grey") return random_grayscale(chance);
  if (name == "blur")
    return gaussian_blur({step["kernel_size"].as<int>(), option_in<Pair>(step, "sigma")}, chance);
  if (name == "rotation") return random_rotation(spread_in(step, "degrees"), chance, way);
  if (name == "rand")
    return rand_augment({option_in(step, "operations", 2), option_in(step, "magnitude", 9), way},
                        chance);
  if (name == "trivial") return trivial_augment(chance, way);
  if (name == "erasing") return random_erasing(chance);
  if (name == "invert")
    return {[](at::Tensor& image, Random& /*random*/) { image.bitwise_not_(); }, chance};
  return [](at::Tensor& image, Random& /*random*/) { image = image.transpose(1, 2); };
}

ImageOptions options_in(const Dict& request) {
  const std::map<std::string, Crop> crops{
      {"none", Crop::none},     {"center", Crop::center},       {"random", Crop::random_resized},
      {"scaled", Crop::random}, {"letterbox", Crop::letterbox}, {"own", Crop::own_size}};
  ImageOptions options{.crop = crops.at(option_in<std::string>(request, "crop", "none")),
                       .dtype = request.contains("bytes") ? at::kByte : at::kFloat};
  if (const Value size = request.get("size").value_or(224); size.kind() == Value::Kind::tuple) {
    options.size = {size[0].as<int>(), size[1].as<int>()};
  } else {
    options.size = size.as<int>();
  }
  read_option(request, "flip", options.flip);
  read_option(request, "mean", options.mean);
  read_option(request, "std", options.std);
  read_option(request, "channels_last", options.channels_last);
  read_option(request, "scale", options.scale);
  read_option(request, "ratio", options.ratio);
  read_option(request, "exif_orientation", options.exif_orientation);
  read_option(request, "scaled_decode", options.scaled_decode);
  read_option(request, "max_pixels", options.max_pixels);
  read_option(request, "cache_bytes", options.cache_bytes);
  read_option(request, "channels", options.channels);
  read_option(request, "vertical_flip", options.vertical_flip);
  read_option(request, "short_side", options.short_side);
  read_option(request, "padding", options.padding);
  read_option(request, "fill", options.fill);
  read_option(request, "mask_fill", options.mask_fill);
  read_option(request, "upright_targets", options.upright_targets);
  for (const Value& step : request.get("augment").value_or(List()).as<List>())
    options.augment.push_back(augment_in(step.as<Dict>()));
  return options;
}

/// The same picture again and again, with its mask and boxes if it has any.
std::shared_ptr<Dataset> repeated(const Dict& request, const ImageOptions& options) {
  std::vector<Field> fields{{"label", at::kLong, {}}, image_field(options)};
  const std::string mask = request.contains("mask") ? request["mask"].as<Bytes>().data : "";
  const auto boxes = option_in<at::Tensor>(request, "boxes");
  if (!mask.empty()) fields.push_back(mask_field(options));
  if (boxes.defined()) fields.push_back({"boxes", at::kFloat, boxes.sizes().vec()});
  const auto points = option_in<at::Tensor>(request, "points");
  if (points.defined()) {
    fields.push_back({"points", at::kFloat, points.sizes().vec()});
    fields.push_back({"flipped", at::kBool, {}});
  }
  return make_dataset(option_in(request, "count", 1), fields,
                      [=, bytes = request["encoded"].as<Bytes>().data](Row& row) {
                        row.span<std::int64_t>(0)[0] = row.index() % 5;
                        const Geometry geometry = decode_with_geometry(bytes, options, row, 1);
                        if (!mask.empty()) decode_mask(mask, geometry, row, 2);
                        if (boxes.defined()) row.tensor("boxes").copy_(geometry.boxes(boxes));
                        if (!points.defined()) return;
                        row.tensor("points").copy_(geometry.points(points));
                        row.span<bool>("flipped")[0] = geometry.flipped();
                      });
}

std::shared_ptr<ImageDataset> labelled_in(const Dict& request, const ImageOptions& options,
                                          Dict& reply) {
  const auto classes = option_in<Names>(request, "classes");
  if (request.contains("folder")) {
    return std::make_shared<ImageFolder>(
        request["folder"].as<std::string>(), options,
        ImageFolderOptions{classes, option_in<Names>(request, "extensions")});
  }
  if (request.contains("listed")) {
    return image_files(option_in<Names>(request, "listed"),
                       option_in<std::vector<std::int64_t>>(request, "labels"), options);
  }
  return std::make_shared<ImageShards>(
      option_in<Paths>(request, "shards"), options,
      ImageShardOptions{option_in<std::string>(request, "picture"),
                        option_in<std::optional<std::string>>(request, "label"), classes,
                        shard_options_in(request, reply)});
}

ImageTargets targets_in(const Dict& request) {
  ImageTargets targets;
  read_option(request, "mask", targets.mask);
  read_option(request, "boxes", targets.boxes);
  if (request.contains("xywh")) targets.box_format = BoxFormat::xywh;
  read_option(request, "labels", targets.labels);
  read_option(request, "points", targets.points);
  read_option(request, "has_visibility", targets.has_visibility);
  read_option(request, "mirrored_points", targets.mirrored_points);
  read_option(request, "partners", targets.partners);
  return targets;
}

std::shared_ptr<Dataset> decoded_field(const Dict& request, const ImageOptions& options) {
  std::shared_ptr<Dataset> source;
  if (request.contains("tensors")) source = tensor_dataset(request["tensors"].as<Dict>());
  if (request.contains("files")) source = file_dataset(option_in<Paths>(request, "files"));
  if (request.contains("table")) source = table_files(option_in<Paths>(request, "table"));
  if (request.contains("shards"))
    source = tar_shards(option_in<Paths>(request, "shards"), option_in<Names>(request, "members"));
  const auto field = request["field"].as<std::string>();
  if (!request.contains("views"))
    return decoded_images(source, field, options,
                          targets_in(request.get("targets").value_or(Dict()).as<Dict>()));
  std::vector<ImageView> views;
  for (const auto& [name, own] : request["views"].as<Dict>())
    views.push_back({name.as<std::string>(), options_in(own.as<Dict>())});
  return image_views(source, field, views);
}

std::shared_ptr<Dataset> dataset_in(const Dict& request, Dict& reply) {
  const ImageOptions options = options_in(request);
  const auto text = [&](const char* key) { return option_in<std::string>(request, key); };
  if (request.contains("encoded")) return repeated(request, options);
  if (request.contains("field")) return decoded_field(request, options);
  if (request.contains("members")) {
    const auto members = option_in<Names>(request, "members");
    return decoded_images(
        tar_shards(option_in<Paths>(request, "shards"), members, shard_options_in(request, reply)),
        members[0], options);
  }
  if (request.contains("masks")) {
    return images_with_masks(
        text("pictures"), text("masks"), options,
        {option_in<Names>(request, "names"), text("picture_suffix"), text("mask_suffix")});
  }
  if (request.contains("coco")) {
    CocoOptions boxes;
    read_option(request, "classes", boxes.classes);
    read_option(request, "fractions", boxes.fractions);
    const std::shared_ptr<CocoBoxes> coco =
        coco_boxes(text("pictures"), text("coco"), options, boxes);
    reply.set("classes", coco->classes());
    reply.set("category_ids", coco->category_ids());
    return coco;
  }
  const std::shared_ptr<ImageDataset> images = labelled_in(request, options, reply);
  if (request.contains("encoded_part")) {
    const auto indices = option_in<std::vector<std::int64_t>>(request, "encoded_part");
    return decoded_images(subset(images->encoded(), indices), "image", {.size = options.size});
  }
  List paths;
  for (std::int64_t i = 0; i < images->size(); ++i) paths.push_back(images->path(i).string());
  reply.set("paths", paths);
  reply.set("classes", images->classes());
  return request.contains("subset")
             ? subset(images, option_in<std::vector<std::int64_t>>(request, "subset"))
             : images;
}

Dict answer(const Dict& request) {
  Dict reply;
  List skipped;
  LoaderOptions options{
      .batch_size = option_in(request, "batch_size", 100'000),
      .order = request.contains("position") ? Order::shuffled : Order::sequential,
      .workers = option_in(request, "workers", 2),
      .on_error = OnError::skip,
      .max_skipped = 100'000,
      .on_skip = [&](const SkippedExample& example) { skipped.push_back(example.message); }};
  if (request.contains("replacement") || request.contains("vanishes")) options.prefetch = 0;
  if (request.contains("mixup")) {
    const auto [mixup, cutmix, smoothing] = option_in<std::array<double, 3>>(request, "mixup");
    options.transform =
        mixup_cutmix({option_in(request, "class_count", 5), mixup, cutmix, smoothing});
  }
  const Loader loader(dataset_in(request, reply), options);
  List epochs;
  List batches;
  for (int epoch = 0; epoch < option_in(request, "epochs", 1); ++epoch) {
    for (const Batch& batch : loader.epoch(epoch, option_in<Value>(request, "position")))
      batches.push_back(batch.tensors());
    epochs.push_back(batches[batches.size() - 1]["image"]);
    replace_file(request);
    if (request.contains("vanishes"))
      std::filesystem::remove_all(request["vanishes"].as<std::string>());
  }
  reply.set("batches", batches);
  reply.set("epochs", epochs);
  reply.set("images", epochs[0]);
  if (const std::optional<Value> labels = batches[0].as<Dict>().get("label"))
    reply.set("labels", *labels);
  reply.set("skipped", skipped);
  return reply;
}

}  // namespace

int main(int /*argc*/, char** argv) { answer_all(argv, answer); }
