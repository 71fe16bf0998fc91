#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/optim/adam.h>

#include <hodcart/vision.hpp>

#include "support/preview.hpp"
#include "support/run.hpp"
#include "support/training.hpp"

namespace {

namespace nn = torch::nn;

/// Four strided convolutions, an average over the picture, and a linear layer.
struct ConvNet : nn::Module {
  explicit ConvNet(std::int64_t classes)
      : output(register_module("output", nn::Linear(128, classes))) {
    std::int64_t in = 3;
    for (const std::int64_t out : {16, 32, 64, 128}) {
      const auto options = nn::Conv2dOptions(in, out, 3).stride(2).padding(1).bias(false);
      const std::string number = std::to_string(blocks.size());
      blocks.emplace_back(register_module("conv" + number, nn::Conv2d(options)),
                          register_module("norm" + number, nn::BatchNorm2d(out)));
      in = out;
    }
  }

  at::Tensor forward(at::Tensor x) {
    for (auto& [convolution, norm] : blocks) x = norm(convolution(x)).relu();
    return output(x.mean({2, 3}));
  }

  std::vector<std::pair<nn::Conv2d, nn::BatchNorm2d>> blocks;
  nn::Linear output;
};

}  // namespace

int main(int argc, char** argv) {
  std::string folder;
  std::string preview;
  std::string weights;
  int epochs = 5;
  int size = 96;
  bool augments = false;
  std::int64_t cache_mib = 0;
  hodcart::ImageOptions images{.crop = hodcart::Crop::random_resized,
                               .flip = true,
                               .mean = {0.485, 0.456, 0.406},
                               .std = {0.229, 0.224, 0.225}};
  hodcart::LoaderOptions options{
      .batch_size = 32, .order = hodcart::Order::shuffled, .on_error = hodcart::OnError::skip};
  samples::RunOptions checkpoints{.folder = "image_classifier.run"};

  CLI::App app(
      "Trains a small convolutional network on a folder with a sub-folder for each class.");
  app.option_defaults()->always_capture_default();
  app.add_option("FOLDER", folder)->required();
  app.add_option("--preview", preview, "Write one augmented batch as a PNG grid, and stop");
  app.add_option("--weights", weights, "Start from this state_dict");
  app.add_option("--epochs", epochs);
  app.add_option("--size", size)->check(CLI::Range(17, 4096));
  app.add_flag("--augment", augments, "Add TrivialAugment, erasing, MixUp and CutMix");
  app.add_option("--batch-size", options.batch_size);
  app.add_option("--workers", options.workers);
  app.add_option("--cache", cache_mib, "MiB of decoded pictures to keep")
      ->check(CLI::Range(0, 1 << 30));
  checkpoints.add_to(app);

  return samples::run(app, argc, argv, [&] {
    images.size = size;
    images.cache_bytes = cache_mib << 20;
    if (augments) images.augment = {hodcart::trivial_augment(), hodcart::random_erasing(0.1)};
    const auto photos = std::make_shared<hodcart::ImageFolder>(folder, images);
    std::cout << photos->size() << " pictures in " << photos->classes().size() << " classes\n";
    if (augments) {
      options.transform =
          hodcart::mixup_cutmix({.classes = std::ssize(photos->classes()), .smoothing = 0.1});
    }
    if (!preview.empty()) {
      samples::write_preview(hodcart::Loader(photos, options).batch(0, 0).tensors(), images,
                             preview);
      return 0;
    }

    // A tenth is held out. The same seed gives the same split of both views of the folder.
    const std::vector<double> fractions{0.9, 0.1};
    const hodcart::Loader training(hodcart::split(photos, fractions)[0], options);
    at::manual_seed(0);
    ConvNet model(std::ssize(photos->classes()));
    if (!weights.empty()) hodcart::load_params(model, weights);
    torch::optim::Adam optimizer(model.parameters(), 1e-3);
    if (!samples::train(model, optimizer, training, epochs, checkpoints))
      return samples::interrupted_status;
    std::cout << training.stats();

    images.crop = hodcart::Crop::center;
    images.flip = false;
    images.cache_bytes = 0;
    images.augment.clear();
    options.transform = {};
    const auto held_out =
        hodcart::split(std::make_shared<hodcart::ImageFolder>(folder, images), fractions)[1];
    model.eval();
    if (held_out->size() > 0) {
      std::cout << fmt::format("held-out accuracy {:.1f}%\n",
                               samples::percent_right(model, hodcart::Loader(held_out, options)));
    }
    return 0;
  });
}
