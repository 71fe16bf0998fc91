#include <ATen/ops/tensor.h>

#include <hodcart/vision.hpp>

#include "support/child.hpp"
#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

Loader loader_of(const std::shared_ptr<ImageFolder>& photos) {
  return Loader(photos, {.workers = 0});
}

std::shared_ptr<ImageFolder> photos_in(const Folder& folder,
                                       const std::vector<std::string>& names) {
  std::filesystem::create_directory(folder / "cat");
  for (const std::string& name : names) (void)folder.write("cat/" + name, "P2 1 1 9 4");
  return std::make_shared<ImageFolder>(folder / "",
                                       ImageOptions{.size = 2, .cache_bytes = 1 << 20});
}

}  // namespace

TEST_CASE("a position knows a folder by its pictures' names, and not by its place") {
  const auto resume = [](const std::vector<std::string>& names) {
    const Dict position = loader_of(photos_in(Folder(), {"1.jpg", "2.jpg"})).batch(0, 0).position();
    return loader_of(photos_in(Folder(), names)).epoch(0, position).size();
  };
  CHECK(resume({"1.jpg", "2.jpg"}) == 1);
  CHECK_ERROR(changed, "2 pictures", resume({"2.jpg", "3.jpg"}));
}

TEST_CASE("the child of a fork can read a folder that the parent was reading") {
  const Folder folder;
  const auto photos = photos_in(folder, {"1.jpg"});
  const std::jthread reader([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) (void)example(*photos, 0);
  });
  for (int round = 0; round < 60; ++round) {
    REQUIRE(holds_in_child([&] { return loader_of(photos).batch(0, 0).size() == 1; }));
  }
}

TEST_CASE("pictures can be cached unless they are augmented") {
  const Folder folder;
  const Folder cache;
  const auto photos = photos_in(folder, {"1.jpg", "2.jpg"});
  const auto stored = cached(photos, cache / "plain");
  CHECK(example(*stored, 1)["image"].as<at::Tensor>().equal(
      example(*photos, 1)["image"].as<at::Tensor>()));
  const auto flipped =
      std::make_shared<ImageFolder>(folder / "", ImageOptions{.size = 2, .flip = true});
  CHECK_ERROR(argument, "random", cached(flipped, cache / "flipped"));
}

TEST_CASE("a Geometry moves a mask, boxes and points as decoded_images does") {
  // A grey PNG of 4 by 2 pixels, as Pillow writes it.
  const std::string file(
      "\x89\x50\x4e\x47\x0d\x0a\x1a\x0a\x00\x00\x00\x0d\x49\x48\x44\x52\x00\x00\x00\x04\x00\x00\x00"
      "\x02\x08\x00\x00\x00\x00\x5a\xc3\x22\xbf\x00\x00\x00\x12\x49\x44\x41\x54\x78\x9c\x63\x64\x64"
      "\x64\x64\x64\x61\x61\x64\x64\x04\x00\x00\x5c\x00\x11\xa9\x1e\x4a\x51\x00\x00\x00\x00\x49\x45"
      "\x4e\x44\xae\x42\x60\x82",
      75);
  const ImageOptions options{.size = 8, .crop = Crop::random_resized, .flip = true};
  const at::Tensor box = at::tensor({1.F, 0.F, 3.F, 2.F}).view({1, 4});
  const std::vector<Field> shapes{{"boxes", at::kFloat, {1, 4}}, {"points", at::kFloat, {2, 2}}};
  const auto by_hand = make_dataset(
      20, {image_field(options), mask_field(options), shapes[0], shapes[1]}, [&](Row& row) {
        const Geometry geometry = decode_with_geometry(file, options, row);
        decode_mask(file, geometry, row);
        row.tensor("boxes").copy_(geometry.boxes(box));
        row.tensor("points").copy_(geometry.points(box.view({2, 2})));
        CHECK(geometry.flipped() == (row.span<float>("points")[0] > row.span<float>("points")[2]));
      });
  const auto source = make_dataset(
      20, {bytes_field("image"), bytes_field("mask"), shapes[0], shapes[1]}, [&](Row& row) {
        row.set_text("image", file);
        row.set_text("mask", file);
        row.tensor("boxes").copy_(box);
        row.tensor("points").copy_(box.view({2, 2}));
      });
  const auto decoded = decoded_images(source, "image", options,
                                      {.mask = "mask",
                                       .boxes = "boxes",
                                       .points = "points",
                                       .mirrored_points = std::vector<int>()});
  for (std::int64_t i = 0; i < 20; ++i) {
    for (const auto& [name, tensor] : example(*by_hand, i))
      CHECK(tensor.as<at::Tensor>().equal(example(*decoded, i)[name].as<at::Tensor>()));
  }
}

TEST_CASE("decode_image refuses a cache") {
  const ImageOptions options{.size = 2, .cache_bytes = 1};
  const auto dataset = make_dataset(1, {image_field(options)},
                                    [&](Row& row) { decode_image("P2 1 1 9 4", options, row); });
  CHECK_THROWS_AS(example(*dataset, 0), Error);
}
