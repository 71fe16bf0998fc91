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
