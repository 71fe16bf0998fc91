#include "image_tree.hpp"

#include <hodcart/detail/file_system.hpp>
#include <hodcart/detail/remote.hpp>

#include "../decode/open.hpp"

namespace hodcart::detail {
namespace {

namespace fs = std::filesystem;

std::string lower_extension(std::string_view name) {
  return lowered(name.substr(name.rfind('.') + 1));
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

fs::path real_path(const fs::path& path) {
  return naming([&] { return path.native(); }, [&] { return file_system_of(path).resolved(path); });
}

}  // namespace

ImageTree::ImageTree(const fs::path& root, std::string_view expected,
                     const std::vector<std::string>& extensions) {
  const std::string path = given_path(root);
  const std::string shown = printable(path);
  if (!naming([&] { return std::string_view(path); }, [&] { return is_folder(path); }))
    fail_not_found(shown, ": there is no such folder; it should hold ", expected);
  root_ = absolute_path(root);
  if (!root_.has_filename()) root_ = root_.parent_path();
  for (const std::string& extension : extensions) extensions_.insert(lower_extension(extension));
  for (const std::string& name : list(root_).folders) tops_.insert(real_path(root_ / name));
}

bool ImageTree::is_image(const fs::path& folder, const std::string& name) const {
  const std::string extension = name.find('.') == std::string::npos ? "" : lower_extension(name);
  if (!extensions_.empty()) return extensions_.contains(extension);
  if (is_image_extension(extension)) return true;
  // Notes beside images, and copies that programs leave behind.
  static const std::set<std::string> never{"txt", "json", "xml",  "csv", "npy",  "pt",
                                           "xmp", "bak",  "orig", "tmp", "part", "crdownload"};
  if (never.contains(extension) || extension.ends_with('~')) return false;
  try {
    return begins_like_image(File(folder / name).read(0, image_signature_bytes));
  } catch (const Error& error) {
    // An image that was left out in silence would move every later example.
    if (error.kind() == ErrorKind::system) throw;
    return false;
  }
}

const ImageTree::Listing& ImageTree::list(const fs::path& folder) {
  const auto [known, is_new] = listings_.try_emplace(real_path(folder));
  Listing& listing = known->second;
  if (!is_new) return listing;
  for (auto& [name, is_folder] :
       naming([&] { return folder.native(); }, [&] { return list_folder(folder); })) {
    if (name.starts_with('.') || name == "__MACOSX" || name == "__pycache__" || name == "@eaDir")
      continue;
    if (is_folder) {
      listing.folders.push_back(std::move(name));
    } else if (is_image(folder, name)) {
      listing.images.push_back(std::move(name));
    } else {
      listing.has_other_files = true;
    }
  }
  return listing;
}

bool ImageTree::leads_to(const fs::path& from, const fs::path& goal, std::set<std::string>& seen) {
  if (lies_in(from, goal)) return true;
  if (!seen.insert(from).second) return false;
  return std::ranges::any_of(list(from).folders, [&](const std::string& name) {
    const fs::path next = real_path(from / name);
    return !lies_in(from, next) && leads_to(next, goal, seen);
  });
}

bool ImageTree::is_in_other_class(const fs::path& real, const fs::path& top) {
  if (lies_in(real, top)) return false;
  for (fs::path above = real; above.has_relative_path(); above = above.parent_path()) {
    if (tops_.contains(above)) return true;
  }
  return false;
}

// A link back up has nothing new. Nor is one followed into a class that links back to this one,
// since its images would then have both labels.
void ImageTree::walk(const fs::path& folder, const fs::path& top, std::set<std::string>& seen,
                     ImagesByFolder& found) {
  const fs::path real = real_path(folder);
  if (!seen.insert(real).second) return;
  if (std::set<std::string> passed; is_in_other_class(real, top) && leads_to(real, top, passed))
    return;
  const Listing& listing = list(folder);
  if (!listing.images.empty()) found[folder] = listing.images;
  for (const std::string& name : listing.folders) walk(folder / name, top, seen, found);
}

ImageTree::ImagesByFolder ImageTree::below(const fs::path& folder) {
  std::set<std::string> seen;
  if (folder != root_) seen.insert(real_path(root_));
  ImagesByFolder found;
  walk(folder, real_path(folder), seen, found);
  return found;
}

}  // namespace hodcart::detail
