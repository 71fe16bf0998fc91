#include <hodcart/detail/provenance.hpp>

#include "image_source.hpp"
#include "reader.hpp"

namespace hodcart {
namespace detail {

void ImageFiles::add(const std::string& folder, std::string_view name, std::int64_t label) {
  files_.add(folder, name);
  labels_.push_back(label);
}

void ImageFiles::finish(const std::filesystem::path& root) {
  std::string listing;
  for (std::int64_t i = 0; i < size(); ++i) {
    const std::string& folder = files_.folder(i);
    listing.append(folder, std::min(root.native().size(), folder.size()))
        .append(1, '/')
        .append(files_.name(i))
        .append(1, '\0');
    listing.append(std::to_string(labels_[i])).append(1, '\0');
    if (listing.size() > 4096) listing = digest_of(listing);
  }
  fingerprint_ = fingerprint_of_images(concat(size(), " pictures ", digest_of(listing)), size(),
                                       [this](std::int64_t index) { return files_.path(index); });
}

void ImageFiles::add_provenance(Provenance& provenance) const {
  provenance.recipe.add(fingerprint_.by_name);
  provenance.add_files(size(), [this](std::int64_t index) { return files_.path(index); });
}

void ImageFiles::write(Row& row) const {
  row.uninitialized_span<std::int64_t>(1)[0] = labels_[row.index()];
  if (!row.wants(0)) return;
  read_image_file(files_.path(row.index()),
                  [&](std::int64_t size) { return row.uninitialized_text(0, size); });
}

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
    const std::filesystem::path path = detail::path_below(here, paths[i]);
    const std::string folder = path.parent_path();
    files->add(folder, path.filename().native(), labels[i]);
    shared =
        shared ? std::string(folder.begin(), std::ranges::mismatch(folder, *shared).in1) : folder;
  }
  files->finish(shared.value_or(""));
  return std::make_shared<ImageDataset>(options, files);
}

}  // namespace hodcart
