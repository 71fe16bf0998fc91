// twin PHOTOS TOKENS POSITIONS.pt OUT.pt: the batches that C++ gives, for the package to equal.

#include <hodcart/tokens.hpp>
#include <hodcart/vision.hpp>

using namespace hodcart;

int main(int /*argc*/, char** argv) {
  const ImageOptions recipe{.size = 16,
                            .crop = Crop::random_resized,
                            .flip = true,
                            .augment = {trivial_augment(), random_erasing()}};
  LoaderOptions options{.batch_size = 4, .order = Order::shuffled, .seed = 7};
  const auto documents = token_files({argv[2]}, {.separator = 0});
  const Loader rows(mix({{packed(documents, {.length = 8}), 1}}), options);
  options.transform = mixup_cutmix({.classes = 2});
  const Loader photos(std::make_shared<ImageFolder>(argv[1], recipe), options);

  const Value positions = load(argv[3]);
  Dict results;
  for (const auto& [name, loader] : {std::pair("photos", photos), std::pair("rows", rows)}) {
    List batches;
    for (const Batch& batch : loader.epoch(1, positions[name]))
      batches.push_back(Tuple{batch.tensors(), batch.position()});
    results.set(name, batches);
  }
  save(results, argv[4]);
}
