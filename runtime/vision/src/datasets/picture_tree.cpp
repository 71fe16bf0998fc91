#include "picture_tree.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <fstream>
#include <hodcart/detail/descriptor.hpp>

#include "../decode/open.hpp"

namespace hodcart::detail {
namespace {

namespace fs = std::filesystem;

std::string lower_extension(std::string_view name) {
  return boost::to_lower_copy(std::string(name.substr(name.rfind('.') + 1)),
                              std::locale::classic());
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

fs::path real_path(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  if (error) fail(printable(path.native()), ": cannot list it: ", error.message());
  return real;
}

}  // namespace

PictureTree::PictureTree(const fs::path& root, std::string_view expected,
                         const std::vector<std::string>& extensions) {
  const std::string shown = printable(root.native());
  if (root.native().find('\0') != std::string::npos) fail(shown, ": its name has a NUL character");
  if (std::error_code ignored; !fs::is_directory(root, ignored))
    fail(shown, ": there is no such folder; it should hold ", expected);
  root_ = fs::absolute(root);
  if (!root_.has_filename()) root_ = root_.parent_path();
  for (const std::string& extension : extensions) extensions_.insert(lower_extension(extension));
  for (const std::string& name : list(root_).folders) tops_.insert(real_path(root_ / name));
}

bool PictureTree::is_picture(const fs::directory_entry& file) const {
  const std::string extension =
      file.path().has_extension() ? lower_extension(file.path().native()) : "";
  if (!extensions_.empty()) return extensions_.contains(extension);
  if (is_picture_extension(extension)) return true;
  // Notes beside pictures, and copies that programs leave behind.
  static const std::set<std::string> never{"txt", "json", "xml",  "csv", "npy",  "pt",
                                           "xmp", "bak",  "orig", "tmp", "part", "crdownload"};
  if (std::error_code ignored;
      never.contains(extension) || extension.ends_with('~') || !file.is_regular_file(ignored))
    return false;
  std::array<char, picture_signature_bytes> start{};
  const std::streamsize count =
      std::ifstream(file.path(), std::ios::binary).read(start.data(), start.size()).gcount();
  return begins_like_picture({start.data(), static_cast<std::size_t>(count)});
}

const PictureTree::Listing& PictureTree::list(const fs::path& folder) try {
  const auto [known, is_new] = listings_.try_emplace(real_path(folder));
  Listing& listing = known->second;
  if (!is_new) return listing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::string name = entry.path().filename();
    if (name.starts_with('.') || name == "__MACOSX" || name == "__pycache__" || name == "@eaDir")
      continue;
    std::error_code broken_link;  // It counts as a file, and fails when it is read.
    if (entry.is_directory(broken_link)) {
      listing.folders.push_back(std::move(name));
    } else if (is_picture(entry)) {
      listing.pictures.push_back(std::move(name));
    } else {
      listing.has_other_files = true;
    }
  }
  std::ranges::sort(listing.folders);
  std::ranges::sort(listing.pictures);
  return listing;
} catch (const fs::filesystem_error& error) {
  fail(printable(folder.native()), ": cannot list it: ", error.code().message());
}

bool PictureTree::leads_to(const fs::path& from, const fs::path& goal,
                           std::set<std::string>& seen) {
  if (lies_in(from, goal)) return true;
  if (!seen.insert(from).second) return false;
  return std::ranges::any_of(list(from).folders, [&](const std::string& name) {
    const fs::path next = real_path(from / name);
    return !lies_in(from, next) && leads_to(next, goal, seen);
  });
}

bool PictureTree::is_in_other_class(const fs::path& real, const fs::path& top) {
  if (lies_in(real, top)) return false;
  for (fs::path above = real; above.has_relative_path(); above = above.parent_path()) {
    if (tops_.contains(above)) return true;
  }
  return false;
}

// A link back up has nothing new. Nor is one followed into a class that links back to this one,
// since its pictures would then have both labels.
void PictureTree::walk(const fs::path& folder, const fs::path& top, std::set<std::string>& seen,
                       PicturesByFolder& found) {
  const fs::path real = real_path(folder);
  if (!seen.insert(real).second) return;
  if (std::set<std::string> passed; is_in_other_class(real, top) && leads_to(real, top, passed))
    return;
  const Listing& listing = list(folder);
  if (!listing.pictures.empty()) found[folder] = listing.pictures;
  for (const std::string& name : listing.folders) walk(folder / name, top, seen, found);
}

PictureTree::PicturesByFolder PictureTree::below(const fs::path& folder) {
  std::set<std::string> seen;
  if (folder != root_) seen.insert(real_path(root_));
  PicturesByFolder found;
  walk(folder, real_path(folder), seen, found);
  return found;
}

}  // namespace hodcart::detail
