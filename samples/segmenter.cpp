#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/upsample_bilinear2d.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/optim/adam.h>

#include <fstream>

#include "support/preview.hpp"
#include "support/run.hpp"

namespace {

namespace fs = std::filesystem;
namespace nn = torch::nn;

/// Convolutions down to a quarter of the size, whose result joins the first one's on the way up.
struct SegmentNet : nn::Module {
  explicit SegmentNet(std::int64_t classes)
      : output(register_module("output", nn::Conv2d(nn::Conv2dOptions(48, classes, 1)))) {
    for (const auto& [in, out, stride] :
         {std::array{3, 16, 1}, {16, 32, 2}, {32, 32, 2}, {32, 32, 1}, {32, 32, 1}}) {
      const std::string number = std::to_string(blocks.size());
      blocks.emplace_back(
          register_module("conv" + number,
                          nn::Conv2d(nn::Conv2dOptions(in, out, 3).stride(stride).padding(1))),
          register_module("norm" + number, nn::BatchNorm2d(out)));
    }
  }

  at::Tensor forward(at::Tensor x) {
    at::Tensor fine;
    for (auto& [convolution, norm] : blocks) {
      x = norm(convolution(x)).relu();
      if (!fine.defined()) fine = x;
    }
    return output(at::cat({fine, at::upsample_bilinear2d(x, fine.sizes().slice(2), false)}, 1));
  }

  std::vector<std::pair<nn::Conv2d, nn::BatchNorm2d>> blocks;
  nn::Conv2d output;
};

/// Striped squares (1) and plain discs (2) of any colour, on noise (0).
void draw_shapes(const fs::path& folder, int count) {
  constexpr int height = 72;
  constexpr int width = 96;
  if (!fs::create_directories(folder / "pictures") || !fs::create_directories(folder / "masks")) {
    throw hodcart::Error(folder.string() + " has pictures or masks already");
  }
  const at::Tensor y = at::arange(height).unsqueeze(1) + 0.5;
  const at::Tensor x = at::arange(width) + 0.5;
  hodcart::Random random(0);
  std::vector<std::string> images;
  std::vector<std::string> boxes;
  for (int i = 0; i < count; ++i) {
    at::Tensor picture = at::rand({height, width, 3}) * 70 + at::rand({3}) * 80;
    const at::Tensor mask = at::zeros({height, width}, at::kByte);
    const bool is_square_first = random.bernoulli();
    for (const int kind : {1, 2}) {
      const std::int64_t radius = random.integer(9, 18);
      const std::int64_t left = (is_square_first == (kind == 1) ? 0 : width / 2) +
                                random.integer(0, width / 2 - 2 * radius);
      const std::int64_t top = random.integer(0, height - 2 * radius);
      const at::Tensor across = (x - (left + radius)).abs();
      const at::Tensor down = (y - (top + radius)).abs();
      const at::Tensor inside = (kind == 1 ? across.maximum(down) : across.hypot(down)) < radius;
      const at::Tensor shade = kind == 1 ? 0.6 + 0.4 * (x + y).sin() : y * 0 + 1;
      picture =
          at::where(inside.unsqueeze(2), shade.unsqueeze(2) * (at::rand({3}) * 155 + 100), picture);
      mask.masked_fill_(inside, kind);
      boxes.push_back(
          fmt::format(R"({{"image_id": {}, "category_id": {}, "bbox": [{}, {}, {}, {}]}})", i, kind,
                      left, top, 2 * radius, 2 * radius));
    }
    const std::string name = fmt::format("{:06}.png", i);
    samples::write_png(picture.to(at::kByte), folder / "pictures" / name);
    samples::write_png(mask, folder / "masks" / name);
    images.push_back(fmt::format(R"({{"id": {}, "file_name": "{}"}})", i, name));
  }
  std::ofstream(folder / "boxes.json") << fmt::format(
      R"({{"images": [{}], "annotations": [{}], "categories": [{{"id": 1, "name": "square"}}, {{"id": 2, "name": "disc"}}]}})",
      fmt::join(images, ", "), fmt::join(boxes, ", "));
}

/// Intersection over union, as the mean over the classes that occur.
double mean_overlap(SegmentNet& model, const hodcart::Loader& loader, std::int64_t classes,
                    std::int64_t ignored) {
  const at::NoGradGuard no_grad;
  model.eval();
  const at::Tensor counts = at::zeros({classes, classes}, at::kLong);
  for (const hodcart::Batch& batch : loader.epoch(0)) {
    const at::Tensor pairs = batch["mask"] * classes + model.forward(batch["image"]).argmax(1);
    counts.view(-1).add_(
        pairs.masked_select(batch["mask"] != ignored).bincount({}, classes * classes));
  }
  return (counts.diag() / (counts.sum(0) + counts.sum(1) - counts.diag())).nanmean().item<double>();
}

}  // namespace

int main(int argc, char** argv) {
  fs::path folder;
  std::string preview;
  int shapes = 0;
  int epochs = 6;
  int size = 64;
  std::int64_t classes = 3;
  hodcart::LoaderOptions options{.batch_size = 8, .order = hodcart::Order::shuffled};

  CLI::App app("Trains a small network to segment FOLDER/pictures as FOLDER/masks do.");
  app.option_defaults()->always_capture_default();
  app.add_option("FOLDER", folder)->required();
  app.add_option("--draw", shapes, "First fill the folder with this many pictures of shapes");
  app.add_option("--preview", preview,
                 "Write one batch as a PNG, with its masks and FOLDER/boxes.json, and stop");
  app.add_option("--classes", classes, "The masks' ids are below this, or 255")
      ->check(CLI::Range(2, 255));
  app.add_option("--epochs", epochs);
  app.add_option("--size", size)->check(CLI::Range(8, 4096));
  app.add_option("--batch-size", options.batch_size);

  return samples::run(app, argc, argv, [&] {
    at::manual_seed(0);
    if (shapes > 0) draw_shapes(folder, shapes);
    hodcart::ImageOptions images{.size = size,
                                 .crop = hodcart::Crop::random,
                                 .flip = true,
                                 .short_side = {size * 3 / 4, size * 3 / 2},
                                 .augment = {hodcart::color_jitter({.brightness = 0.3, .hue = 0.1}),
                                             hodcart::random_rotation(20, 0.5)}};
    const auto pairs = [&] {
      return hodcart::images_with_masks(folder / "pictures", folder / "masks", images);
    };
    if (!preview.empty()) {
      hodcart::Dict batch = hodcart::Loader(pairs(), options).batch(0, 0).tensors();
      if (fs::exists(folder / "boxes.json")) {
        // The same pictures in the same order get the same random moves.
        const hodcart::Batch boxed =
            hodcart::Loader(hodcart::coco_boxes(folder / "pictures", folder / "boxes.json", images),
                            options)
                .batch(0, 0);
        if (!boxed["image"].equal(batch["image"].as<at::Tensor>()))
          throw hodcart::Error("boxes.json has other pictures than the masks, or another order");
        batch.set("boxes", boxed.tensors()["boxes"]);
      }
      samples::write_preview(batch, images, preview);
      return 0;
    }

    // A tenth is held out. The same seed gives the same split of both views of the folder.
    const hodcart::Loader training(hodcart::split(pairs(), {0.9, 0.1})[0], options);
    SegmentNet model(classes);
    torch::optim::Adam optimizer(model.parameters());
    for (int epoch = 0; epoch < epochs; ++epoch) {
      optimizer.param_groups()[0].options().set_lr(1e-2 * (epochs - epoch) / epochs);
      double total = 0;
      for (const hodcart::Batch& batch : training.epoch(epoch)) {
        optimizer.zero_grad();
        const at::Tensor loss = at::cross_entropy_loss(model.forward(batch["image"]), batch["mask"],
                                                       {}, at::Reduction::Mean, images.mask_fill);
        loss.backward();
        optimizer.step();
        total += loss.item<double>();
      }
      std::cout << fmt::format("epoch {}  loss {:.3f}\n", epoch + 1,
                               total / static_cast<double>(training.size()));
    }

    images = {.size = {size, size * 4 / 3}, .crop = hodcart::Crop::letterbox};
    const hodcart::Loader held_out(hodcart::split(pairs(), {0.9, 0.1})[1], options);
    std::cout << fmt::format("held-out mean IoU {:.1f}%\n",
                             100 * mean_overlap(model, held_out, classes, images.mask_fill));
    return 0;
  });
}
