#include <hodcart/detail/row_access.hpp>

#include "image_index.hpp"
#include "reader.hpp"

namespace hodcart {
namespace detail {

void ImageFiles::add(const std::string& folder, std::string name, std::int64_t label) {
  if (folders_.empty() || folders_.back() != folder) folders_.push_back(folder);
  entries_.push_back({std::move(name), folders_.size() - 1, label});
}

void ImageFiles::finish(const std::filesystem::path& root) {
  std::string listing;
  for (const Entry& entry : entries_) {
    const std::string& folder = folders_[entry.folder];
    listing.append(folder, std::min(root.native().size(), folder.size()))
        .append(1, '/')
        .append(entry.name)
        .append(1, '\0');
    listing.append(std::to_string(entry.label)).append(1, '\0');
    if (listing.size() > 4096) listing = digest_of(listing);
  }
  fingerprint = fingerprint_of_pictures(concat(size(), " pictures ", digest_of(listing)), size(),
                                        [this](std::int64_t index) { return path(index); });
}

std::string ImageFiles::bytes(std::int64_t index) const { return read_bytes(path(index)); }

}  // namespace detail

std::shared_ptr<ImageDataset> image_files(const std::vector<std::filesystem::path>& paths,
                                          const std::vector<std::int64_t>& labels,
                                          const ImageOptions& options) {
  if (paths.size() != labels.size())
    detail::fail("there are ", paths.size(), " paths, but ", labels.size(), " labels");
  const auto files = std::make_shared<detail::ImageFiles>();
  const std::filesystem::path here = std::filesystem::current_path();
  std::optional<std::string> shared;  // The start of every folder's path.
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const std::filesystem::path path = here / paths[i];
    const std::string folder = path.parent_path();
    files->add(folder, path.filename(), labels[i]);
    shared =
        shared ? std::string(folder.begin(), std::ranges::mismatch(folder, *shared).in1) : folder;
  }
  files->finish(shared.value_or(""));
  return std::make_shared<ImageDataset>(options, files);
}

}  // namespace hodcart
