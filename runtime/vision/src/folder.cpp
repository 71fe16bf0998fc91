#include <hodcart/detail/describe.hpp>
#include <hodcart/vision.hpp>

#include "image_index.hpp"

namespace hodcart {
namespace {

namespace fs = std::filesystem;
using detail::fail;
using detail::printable;

struct Listing {
  std::vector<std::string> folders;
  std::vector<std::string> pictures;
};

Listing list(const fs::path& folder) {
  Listing listing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::string name = entry.path().filename();
    if (name.starts_with('.')) continue;
    std::error_code broken_link;  // It counts as a file, and fails when it is read.
    if (entry.is_directory(broken_link)) {
      listing.folders.push_back(std::move(name));
    } else if (detail::has_image_extension(name)) {
      listing.pictures.push_back(std::move(name));
    }
  }
  std::ranges::sort(listing.folders);
  std::ranges::sort(listing.pictures);
  return listing;
}

// Keyed by the path as text, because that is how torchvision orders the folders of a class.
using PicturesByFolder = std::map<std::string, std::vector<std::string>>;

void walk(const fs::path& folder, std::vector<fs::path>& above, PicturesByFolder& found) {
  const fs::path real = fs::canonical(folder);
  if (std::ranges::count(above, real) > 0) return;  // A link back up has nothing new.
  Listing listing = list(folder);
  if (!listing.pictures.empty()) found[folder] = std::move(listing.pictures);
  above.push_back(real);
  for (const std::string& name : listing.folders) walk(folder / name, above, found);
  above.pop_back();
}

detail::ImageIndex index_folder(const fs::path& root) try {
  constexpr std::string_view expected =
      "a folder of pictures for each class, as in train/cat/1.jpg";
  const std::string shown = printable(root.native());
  if (root.native().find('\0') != std::string::npos) fail(shown, ": its name has a NUL character");
  if (!fs::is_directory(root)) fail(shown, ": there is no such folder; it should hold ", expected);
  detail::ImageIndex index{.classes = list(root).folders, .root = fs::absolute(root)};
  if (index.classes.empty()) fail(shown, ": it has no classes; it should hold ", expected);

  std::vector<fs::path> above{fs::canonical(root)};
  for (std::int64_t label = 0; label < std::ssize(index.classes); ++label) {
    PicturesByFolder found;
    walk(fs::absolute(root) / index.classes[label], above, found);
    if (found.empty()) {
      fail(shown, ": the class ", detail::quote(index.classes[label]),
           " has no pictures; add .jpg, .png or .webp files to it, or remove it");
    }
    for (auto& [folder, names] : found) {
      for (std::string& name : names)
        index.entries.push_back({std::move(name), index.homes.size(), label});
      index.homes.emplace_back(folder);
    }
  }
  return index;
} catch (const fs::filesystem_error& error) {
  fail(printable(error.path1().native()), ": cannot list it: ", error.code().message());
}

}  // namespace

ImageFolder::ImageFolder(const fs::path& root, const ImageOptions& options)
    : ImageDataset(options, index_folder(root)) {}

const std::vector<std::string>& ImageFolder::classes() const { return index_->classes; }

}  // namespace hodcart
