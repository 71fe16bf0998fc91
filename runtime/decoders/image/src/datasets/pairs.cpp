#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/remote.hpp>
#include <hodcart/vision.hpp>

#include "image_tree.hpp"
#include "reader.hpp"

namespace hodcart {
namespace detail {
namespace {

/// One of the two folders.
class NamedFiles {
 public:
  NamedFiles(const std::filesystem::path& root, const std::string& suffix,
             std::string_view other_suffix, std::string_view kind)
      : kind_(kind) {
    ImageTree tree(root, concat("the ", kind, 's'));
    root_ = tree.root().native() + '/';
    for (const auto& [folder, names] : tree.below(tree.root())) {
      for (const std::string& name : names) {
        const std::string path =
            (std::filesystem::path(folder) / name).native().substr(root_.size());
        std::string key = std::filesystem::path(path).replace_extension();
        // Both kinds may lie in one folder.
        if (!key.ends_with(suffix) ||
            (other_suffix.size() > suffix.size() && key.ends_with(other_suffix)))
          continue;
        const auto [known, is_new] =
            paths_.try_emplace(key.erase(key.size() - suffix.size()), path);
        if (!is_new)
          fail(printable(root_), ": both ", quote(known->second), " and ", quote(path),
               " may be the ", kind, " of ", quote(key));
      }
    }
    if (paths_.empty())
      fail_not_found(printable(root_), ": it has no ", kind, 's',
                     suffix.empty() ? "" : " whose names end in " + quote(suffix));
  }

  [[nodiscard]] auto names() const { return std::views::keys(paths_); }
  [[nodiscard]] bool has(const std::string& name) const { return paths_.contains(name); }
  /// Throws Error if there is none. `partner` is named then, if it has one.
  [[nodiscard]] std::string path(const std::string& name, const NamedFiles& partner) const {
    if (has(name)) return root_ + paths_.at(name);
    fail_not_found(printable(partner.has(name) ? partner.path(name, *this) : name), ": it has no ",
                   kind_, " in ", printable(root_));
  }

 private:
  std::string_view kind_;
  std::string root_;
  std::map<std::string, std::string> paths_;  // By name.
};

std::vector<std::string> example_names(const NamedFiles& images, const NamedFiles& masks,
                                       std::vector<std::string> names) {
  if (names.empty())
    std::ranges::set_union(images.names(), masks.names(), std::back_inserter(names));
  if (std::ranges::none_of(
          names, [&](const std::string& name) { return images.has(name) && masks.has(name); })) {
    fail("no image has a mask of the same name: one is ", quote(*images.names().begin()),
         ", and a mask is ", quote(*masks.names().begin()),
         "; picture_suffix and mask_suffix take off what differs");
  }
  return names;
}

class ImagesWithMasks final : public BuiltIn<> {
 public:
  ImagesWithMasks(const std::filesystem::path& images, const std::filesystem::path& masks,
                  const ImageOptions& options, const MaskPairOptions& pairs)
      : images_(images, pairs.picture_suffix, pairs.mask_suffix, "image"),
        masks_(masks, pairs.mask_suffix, pairs.picture_suffix, "mask"),
        names_(example_names(images_, masks_, pairs.names)),
        reader_(options, size()) {
    std::string names;
    for (const std::string& name : names_) names = digest_of(names.append(name));
    fingerprint_ = fingerprint_of_images(
        concat(size(), " pictures with masks ", names), size(),
        [this](std::int64_t index) { return images_.path(names_[index], masks_); });
  }

  [[nodiscard]] std::int64_t size() const override { return std::ssize(names_); }
  [[nodiscard]] std::vector<Field> fields() const override {
    return {image_field(reader_.options), mask_field(reader_.options)};
  }
  [[nodiscard]] bool is_constant() const override { return reader_.is_constant(); }
  [[nodiscard]] std::string fingerprint() const override { return fingerprint_.text(); }
  void fetch_ahead(std::int64_t index, std::int64_t /*epoch*/, Fetching& fetching) const override {
    for (const NamedFiles* files : {&images_, &masks_}) {
      if (files->has(names_[index])) fetching.want_file(files->path(names_[index], *files));
    }
  }
  void add_provenance(Provenance& provenance) const override {
    reader_.add_provenance(provenance);
    provenance.recipe.add(fingerprint_.by_name);
    for (const NamedFiles* files : {&images_, &masks_}) {
      provenance.add_files(size(), [&](std::int64_t index) {
        return files->has(names_[index]) ? files->path(names_[index], *files) : "";
      });
    }
  }

 private:
  void write(Row& row) const override {
    const std::string image = images_.path(names_[row.index()], masks_);
    const std::string mask = masks_.path(names_[row.index()], images_);
    std::string bytes;
    const Geometry geometry =
        naming([&] { return std::string_view(image); },
               [&] { return reader_.fill([&] { return read_image_file(image, bytes); }, row, 0); });
    naming(
        [&] { return std::string_view(mask); },
        [&] { reader_.fill_mask([&] { return read_image_file(mask, bytes); }, geometry, row, 1); });
  }

  NamedFiles images_;
  NamedFiles masks_;
  std::vector<std::string> names_;
  ImageReader reader_;
  FileFingerprint fingerprint_;
};

}  // namespace
}  // namespace detail

std::shared_ptr<Dataset> images_with_masks(const std::filesystem::path& images,
                                           const std::filesystem::path& masks,
                                           const ImageOptions& options,
                                           const MaskPairOptions& pairs) {
  return std::make_shared<detail::ImagesWithMasks>(images, masks, options, pairs);
}

}  // namespace hodcart
