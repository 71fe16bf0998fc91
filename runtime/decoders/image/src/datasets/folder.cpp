#include <hodcart/detail/describe.hpp>

#include "image_source.hpp"
#include "image_tree.hpp"

namespace hodcart {
namespace detail {
namespace {

std::shared_ptr<const ImageSource> index_folder(const std::filesystem::path& root,
                                                const ImageFolderOptions& options) {
  constexpr std::string_view expected = "a folder of images for each class, as in train/cat/1.jpg";
  const std::string shown = printable(root.native());
  ImageTree tree(root, expected, options.extensions);
  const std::vector<std::string>& folders = tree.list(tree.root()).folders;
  if (folders.empty())
    fail_not_found(shown, ": it has no classes; it should hold ", expected,
                   "; for images without classes, use decoded_images over file_dataset");
  const auto files = std::make_shared<ImageFiles>();
  files->classes = options.classes.empty() ? folders : options.classes;

  std::set<std::string> listed;
  for (const std::string& name : files->classes.names()) {
    const auto label = std::ssize(listed);
    if (!listed.insert(name).second) fail("`classes` has ", quote(name), " twice");
    if (!std::ranges::binary_search(folders, name)) continue;
    const ImageTree::ImagesByFolder found = tree.below(tree.root() / name);
    // An empty folder keeps a class's place. One with other things in it may be no class at all.
    const ImageTree::Listing& own = tree.list(tree.root() / name);
    if (found.empty() && options.classes.empty() && (own.has_other_files || !own.folders.empty())) {
      fail(shown, ": the class ", quote(name),
           " has no images, but other things; list the `classes`, with it or without it");
    }
    for (const auto& [folder, names] : found) {
      for (const std::string& image : names) files->add(folder, image, label);
    }
  }
  for (const std::string& name : folders) {
    if (listed.contains(name) || tree.below(tree.root() / name).empty()) continue;
    fail(shown, ": the folder ", quote(name), " has images, but is not among the `classes`");
  }
  if (files->size() == 0) fail_not_found(shown, ": it has no images; it should hold ", expected);
  files->finish(tree.root());
  return files;
}

}  // namespace
}  // namespace detail

ImageFolder::ImageFolder(const std::filesystem::path& root, const ImageOptions& options,
                         const ImageFolderOptions& folder)
    : ImageDataset(options, detail::index_folder(root, folder)) {}

}  // namespace hodcart
