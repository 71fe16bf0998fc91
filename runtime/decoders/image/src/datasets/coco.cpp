#include <ATen/ops/from_blob.h>

#include <hodcart/detail/file_system.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/remote.hpp>
#include <hodcart/vision.hpp>
#include <map>

#include "../targets.hpp"
#include "coco_json.hpp"
#include "reader.hpp"

namespace hodcart {
namespace detail {
namespace {

class CocoFile final : public BuiltIn<CocoBoxes> {
 public:
  CocoFile(const std::filesystem::path& images, const std::filesystem::path& annotations,
           const ImageOptions& options, const CocoOptions& coco)
      : root_(path_below(std::filesystem::current_path(), given_path(images))), file_(annotations) {
    if (!is_web_address(root_.native()) && !is_folder(root_))
      fail_not_found(printable(images.native()), ": there is no such folder");
    CocoContents contents = read_coco_json(file_);
    number_categories(contents.categories, coco.classes);
    images_ = std::move(contents.images);
    drop_absent_folders();
    std::string names;
    for (const CocoImage& image : images_)
      names = digest_of(names.append(std::to_string(image.id)).append("/").append(image.file));
    fingerprint_ = fingerprint_of_images(concat(size(), " pictures with boxes ", names), size(),
                                         [this](std::int64_t index) -> std::string {
                                           return path_below(root_, images_[index].file);
                                         });
    are_fractions_ = coco.fractions.value_or(false);
    if (!coco.fractions) refuse_fractions();
    reader_.emplace(options, size());
  }

  [[nodiscard]] std::int64_t size() const override { return std::ssize(images_); }
  [[nodiscard]] std::vector<Field> fields() const override {
    return {image_field(reader_->options),
            {"boxes", at::kFloat, {-1, 4}, Extent::ragged},
            {.name = "labels",
             .dtype = at::kLong,
             .shape = {-1},
             .extent = Extent::ragged,
             .classes = classes_},
            {"image_id", at::kLong, {}}};
  }
  [[nodiscard]] bool is_constant() const override { return reader_->is_constant(); }
  [[nodiscard]] std::string fingerprint() const override { return fingerprint_.text(); }
  [[nodiscard]] const std::vector<std::string>& classes() const override {
    return classes_.names();
  }
  [[nodiscard]] const std::vector<std::int64_t>& category_ids() const override {
    return category_ids_;
  }

  void fetch_ahead(std::int64_t index, std::int64_t /*epoch*/, Fetching& fetching) const override {
    fetching.want_file(path_below(root_, images_[index].file));
  }
  void add_provenance(Provenance& provenance) const override {
    reader_->add_provenance(provenance);
    provenance.recipe.add(category_ids_, are_fractions_);
    provenance.add_file(file_);
    provenance.add_files(size(), [this](std::int64_t index) -> std::string {
      return path_below(root_, images_[index].file);
    });
  }

 private:
  void write(Row& row) const override {
    file_.check();
    const CocoImage& image = images_[row.index()];
    if (!image.fault.empty()) refuse_file(file_, ErrorKind::damaged, image.fault);
    if (image.file.empty())
      refuse_file(file_, ErrorKind::damaged, "it has annotations of the image ", image.id,
                  ", which is not among its images");
    const std::filesystem::path path = path_below(root_, image.file);
    naming([&] { return path.native(); },
           [&] {
             std::string bytes;
             const Geometry geometry =
                 reader_->fill([&] { return read_image_file(path, bytes); }, row, 0);
             if (image.width != 0 || image.height != 0) {
               check_target_size(image.width, image.height, geometry.moves().target_orientation,
                                 geometry.moves(),
                                 "its entry in " + printable(file_.path().filename().native()));
             }
             write_boxes(image, geometry, row);
           });
    row.span<std::int64_t>(3)[0] = image.id;
  }

  // An address ends in "val2017/1.jpg", and the root may be that folder or the one above it.
  void drop_absent_folders() {
    std::map<std::filesystem::path, bool> exists;
    for (CocoImage& image : images_) {
      if (!image.is_from_url) continue;
      const std::filesystem::path path = image.file;
      const auto [known, is_new] = exists.try_emplace(path.parent_path());
      if (is_new) known->second = is_folder(root_ / known->first);
      if (!known->second) image.file = path.filename();
    }
  }

  void number_categories(const std::map<std::int64_t, std::string>& categories,
                         std::vector<std::string> names) {
    const bool are_given = !names.empty();
    std::map<std::string, std::int64_t> given_labels;
    for (const std::string& name : names) {
      const bool is_new = given_labels.try_emplace(name, std::ssize(given_labels)).second;
      if (!is_new) fail("`classes` has ", quote(name), " twice");
    }
    category_ids_.assign(names.size(), -1);
    for (const auto& [id, name] : categories) {
      if (!are_given) {
        labels_[id] = std::ssize(names);
        names.push_back(name);
        category_ids_.push_back(id);
      } else if (given_labels.contains(name)) {
        labels_[id] = given_labels[name];
        category_ids_[labels_[id]] = id;
      }
    }
    classes_ = std::move(names);
  }

  // Nearly all such boxes are under a pixel, and would be left out without a word.
  void refuse_fractions() const {
    constexpr double largest_fraction = 2;  // A centre and a size can add up to more than 1.
    std::int64_t boxes = 0;
    std::int64_t like_fractions = 0;
    for (const CocoImage& image : images_) {
      for (auto box = image.corners.begin(); box != image.corners.end(); box += 4) {
        const double longer_side = std::max(box[2] - box[0], box[3] - box[1]);
        if (longer_side <= 0) continue;
        ++boxes;
        if (longer_side <= 1 && std::max(box[2], box[3]) <= largest_fraction) ++like_fractions;
      }
    }
    if (2 * like_fractions <= boxes) return;
    refuse_file(file_, ErrorKind::argument, like_fractions, " of its ", boxes,
                " boxes seem to be in fractions of their image, but COCO's are in pixels; set "
                "`fractions` to say which they are");
  }

  void write_boxes(const CocoImage& image, const Geometry& geometry, Row& row) const {
    const auto count = std::ssize(image.categories);
    std::vector<double> corners = image.corners;
    if (are_fractions_) {
      const Moves& moves = geometry.moves();
      const bool is_turned = moves.target_orientation >= 5;
      const std::array sizes{is_turned ? moves.height : moves.width,
                             is_turned ? moves.width : moves.height};
      for (std::size_t i = 0; i < corners.size(); ++i) corners[i] *= sizes[i % 2];
    }
    const at::Tensor moved = geometry.boxes(at::from_blob(corners.data(), {count, 4}, at::kDouble));
    std::vector<float> boxes;
    std::vector<std::int64_t> labels;
    for (std::int64_t i = 0; i < count; ++i) {
      const auto label = labels_.find(image.categories[i]);
      if (label == labels_.end()) {
        fail_damaged("a box has the category ", image.categories[i], ", which ",
                     printable(file_.path().filename().native()),
                     " does not list, or `classes` lacks");
      }
      const double* box = moved.const_data_ptr<double>() + 4 * i;
      if (!is_visible_box(box)) continue;
      boxes.insert(boxes.end(), box, box + 4);
      labels.push_back(label->second);
    }
    row.resize(1, std::ssize(labels));
    row.resize(2, std::ssize(labels));
    std::ranges::copy(boxes, row.span<float>(1).begin());
    std::ranges::copy(labels, row.span<std::int64_t>(2).begin());
  }

  std::filesystem::path root_;
  File file_;
  std::vector<CocoImage> images_;
  Classes classes_;
  std::map<std::int64_t, std::int64_t> labels_;  // By the id of a category.
  std::vector<std::int64_t> category_ids_;
  bool are_fractions_ = false;
  FileFingerprint fingerprint_;
  std::optional<ImageReader> reader_;
};

}  // namespace
}  // namespace detail

std::shared_ptr<CocoBoxes> coco_boxes(const std::filesystem::path& images,
                                      const std::filesystem::path& annotations,
                                      const ImageOptions& options, const CocoOptions& coco) {
  return std::make_shared<detail::CocoFile>(images, annotations, options, coco);
}

}  // namespace hodcart
