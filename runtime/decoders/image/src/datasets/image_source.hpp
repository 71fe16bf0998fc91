#pragma once

#include <hodcart/detail/file_list.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/remote.hpp>
#include <hodcart/detail/row_access.hpp>
#include <hodcart/vision.hpp>

namespace hodcart::detail {

/// The source under an ImageDataset: a file's bytes as "image", and a "label". It decodes nothing.
class ImageSource : public BuiltIn<> {
 public:
  [[nodiscard]] std::vector<Field> fields() const final {
    return {bytes_field("image"), {.name = "label", .dtype = at::kLong, .classes = classes}};
  }
  [[nodiscard]] bool is_constant() const final { return true; }

  /// The index is in range. Throws Error if the example has no label.
  [[nodiscard]] virtual std::int64_t label(std::int64_t index) const = 0;

  Classes classes;
};

/// Images that are files.
class ImageFiles final : public ImageSource {
 public:
  /// `folder` is absolute, so that a chdir does no harm.
  void add(const std::string& folder, std::string_view name, std::int64_t label);
  /// Sets the fingerprint, from the paths below `root`.
  void finish(const std::filesystem::path& root);

  [[nodiscard]] std::int64_t size() const override { return files_.size(); }
  [[nodiscard]] std::string fingerprint() const override { return fingerprint_.text(); }
  void add_provenance(Provenance& provenance) const override;
  [[nodiscard]] std::string name_of(std::int64_t index) const override {
    return files_.path(index);
  }
  void fetch_ahead(std::int64_t index, std::int64_t /*epoch*/, Fetching& fetching) const override {
    fetching.want_file(files_.path(index));
  }
  [[nodiscard]] std::int64_t label(std::int64_t index) const override { return labels_[index]; }

 private:
  void write(Row& row) const override;

  FileList files_;
  std::vector<std::int64_t> labels_;
  FileFingerprint fingerprint_;
};

/// `decoded_images` of the field "image".
std::shared_ptr<Dataset> decoded_source(std::shared_ptr<const ImageSource> source,
                                        const ImageOptions& options);

}  // namespace hodcart::detail
