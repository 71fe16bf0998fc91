#include <ATen/ops/from_blob.h>

#include <hodcart/detail/file_system.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/vision.hpp>
#include <map>
#include <nlohmann/json.hpp>

#include "../targets.hpp"
#include "reader.hpp"

namespace hodcart {
namespace detail {
namespace {

struct CocoImage {
  std::int64_t id = 0;
  std::string file{};  // Empty, if only annotations name the id.
  std::int64_t width = 0;
  std::int64_t height = 0;
  std::vector<double> corners{};  // Four for each box.
  std::vector<std::int64_t> categories{};
};

/// Takes each entry as it is parsed, since the masks in a file may come to gigabytes.
class CocoParser {
 public:
  using Json = nlohmann::json;

  explicit CocoParser(const File& file) {
    const std::string_view text = file.map();
    try {
      const Json rest =
          Json::parse(text, [this](int depth, Json::parse_event_t event, const Json& parsed) {
            return hear(depth, event, parsed);
          });
    } catch (const Json::exception& error) {
      refuse_file(file, ErrorKind::damaged, "it is not COCO's JSON",
                  section_.empty() ? "" : concat(", at entry ", entry_, " of ", quote(section_)),
                  ": ", printable(error.what()));
    } catch (const Error& error) {
      refuse_file(file, ErrorKind::damaged, "entry ", entry_, " of ", quote(section_), ' ',
                  error.what());
    }
    if (images.empty()) refuse_file(file, ErrorKind::damaged, "it has no \"images\"");
  }

  std::map<std::int64_t, CocoImage> images;
  std::map<std::int64_t, std::string> categories;

 private:
  bool hear(int depth, Json::parse_event_t event, const Json& parsed) {
    if (event == Json::parse_event_t::key && depth == 1) {
      section_ = parsed.get<std::string>();
      entry_ = 0;
    }
    if (event == Json::parse_event_t::key && depth == 3)
      return parsed != "segmentation" && parsed != "keypoints";
    if (event != Json::parse_event_t::object_end || depth != 2) return depth <= 4;
    if (section_ == "images") add_image(parsed);
    if (section_ == "annotations") add_box(parsed);
    if (section_ == "categories" &&
        !categories.try_emplace(id_in(parsed, "id"), parsed.at("name").get<std::string>()).second) {
      fail("has the id of an earlier one");
    }
    ++entry_;
    return false;
  }

  static std::int64_t id_in(const Json& entry, const char* key) {
    const Json& id = entry.at(key);
    if (!id.is_number() || id != id.get<std::int64_t>())
      fail("has ", quote(id.dump()), " as its ", key, ", which is no whole number");
    return id.get<std::int64_t>();
  }

  void add_image(const Json& entry) {
    CocoImage& image = images[id_in(entry, "id")];
    if (!image.file.empty()) fail("has the id of ", quote(image.file));
    image.file = entry.at("file_name").get<std::string>();
    std::ranges::replace(image.file, '\\', '/');
    image.width = entry.value("width", 0);
    image.height = entry.value("height", 0);
  }

  void add_box(const Json& entry) {
    CocoImage& image = images[id_in(entry, "image_id")];
    if (const Json crowd = entry.value("iscrowd", Json()); crowd == 1 || crowd == true) return;
    if (entry.at("bbox").size() != 4)
      fail("has a bbox of ", entry.at("bbox").size(), " numbers, not 4");
    const auto [left, top, width, height] = entry.at("bbox").get<std::array<double, 4>>();
    image.corners.insert(image.corners.end(), {left, top, left + width, top + height});
    image.categories.push_back(id_in(entry, "category_id"));
  }

  std::string section_;
  std::int64_t entry_ = 0;
};

class CocoFile final : public BuiltIn<CocoBoxes> {
 public:
  CocoFile(const std::filesystem::path& pictures, const std::filesystem::path& annotations,
           const ImageOptions& options, const CocoOptions& coco)
      : root_(std::filesystem::current_path() / pictures), file_(annotations) {
    if (!is_folder(root_))
      fail_not_found(printable(pictures.native()), ": there is no such folder");
    CocoParser parser(file_);
    number_categories(parser.categories, coco.classes);
    std::string names;
    for (auto& [id, image] : parser.images) {
      image.id = id;
      names = digest_of(concat(names, id, '/', image.file));
      images_.push_back(std::move(image));
    }
    fingerprint_ = fingerprint_of_pictures(
        concat(size(), " pictures with boxes ", names), size(),
        [this](std::int64_t index) -> std::string { return root_ / images_[index].file; });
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

  void add_provenance(Provenance& provenance) const override {
    reader_->add_provenance(provenance);
    provenance.recipe.add(category_ids_, are_fractions_);
    provenance.add_file(file_);
    provenance.add_files(
        size(), [this](std::int64_t index) -> std::string { return root_ / images_[index].file; });
  }

 private:
  void write(Row& row) const override {
    file_.check();
    const CocoImage& image = images_[row.index()];
    if (image.file.empty())
      refuse_file(file_, ErrorKind::damaged, "it has annotations of the image ", image.id,
                  ", which is not among its images");
    const std::filesystem::path path = root_ / image.file;
    naming([&] { return path.native(); },
           [&] {
             std::string bytes;
             const Geometry geometry =
                 reader_->fill([&] { return read_picture_file(path, bytes); }, row, 0);
             if (image.width != 0 || image.height != 0) {
               check_target_size(image.width, image.height, geometry.moves().target_orientation,
                                 geometry.moves(),
                                 "its entry in " + printable(file_.path().filename().native()));
             }
             write_boxes(image, geometry, row);
           });
    row.span<std::int64_t>(3)[0] = image.id;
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
                " boxes seem to be in fractions of their picture, but COCO's are in pixels; set "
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
      if (box[2] - box[0] < 1 || box[3] - box[1] < 1) continue;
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
  std::optional<PictureReader> reader_;
};

}  // namespace
}  // namespace detail

std::shared_ptr<CocoBoxes> coco_boxes(const std::filesystem::path& pictures,
                                      const std::filesystem::path& annotations,
                                      const ImageOptions& options, const CocoOptions& coco) {
  return std::make_shared<detail::CocoFile>(pictures, annotations, options, coco);
}

}  // namespace hodcart
