#include <ATen/ops/from_blob.h>

#include <fstream>
#include <hodcart/detail/row_access.hpp>
#include <hodcart/detail/source_file.hpp>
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

  explicit CocoParser(const SourceFile& file) {
    std::ifstream text(file.path(), std::ios::binary);
    try {
      const Json rest =
          Json::parse(text, [this](int depth, Json::parse_event_t event, const Json& parsed) {
            return hear(depth, event, parsed);
          });
    } catch (const Json::exception& error) {
      file.refuse("it is not COCO's JSON",
                  section_.empty() ? "" : concat(", at entry ", entry_, " of ", quote(section_)),
                  ": ", printable(error.what()));
    } catch (const Error& error) {
      file.refuse("entry ", entry_, " of ", quote(section_), ' ', error.what());
    }
    if (images.empty()) file.refuse("it has no \"images\"");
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

class CocoFile final : public CocoBoxes {
 public:
  CocoFile(const std::filesystem::path& pictures, const std::filesystem::path& annotations,
           const ImageOptions& options)
      : root_(std::filesystem::current_path() / pictures), file_(annotations) {
    if (std::error_code ignored; !std::filesystem::is_directory(root_, ignored))
      fail(printable(pictures.native()), ": there is no such folder");
    CocoParser parser(file_);
    for (auto& [id, name] : parser.categories) {
      category_ids_.push_back(id);
      classes_.push_back(std::move(name));
    }
    for (auto& [id, image] : parser.images) {
      image.id = id;
      fingerprint_ = digest_of(concat(fingerprint_, id, '/', image.file));
      images_.push_back(std::move(image));
    }
    fingerprint_ = concat(size(), " pictures with boxes ", fingerprint_);
    reader_.emplace(options, size());
  }

  [[nodiscard]] std::int64_t size() const override { return std::ssize(images_); }
  [[nodiscard]] std::vector<Field> fields() const override {
    return {image_field(reader_->options),
            {"boxes", at::kFloat, {-1, 4}, Extent::ragged},
            {"labels", at::kLong, {-1}, Extent::ragged},
            {"image_id", at::kLong, {}}};
  }
  [[nodiscard]] bool is_constant() const override { return reader_->is_constant(); }
  [[nodiscard]] std::string fingerprint() const override { return fingerprint_; }
  [[nodiscard]] const std::vector<std::string>& classes() const override { return classes_; }
  [[nodiscard]] const std::vector<std::int64_t>& category_ids() const override {
    return category_ids_;
  }

  void fill(Row& row) const override {
    if (!RowAccess::is_for(row, *this)) return row.fill_from(*this, row.index());
    file_.check();
    const CocoImage& image = images_[row.index()];
    if (image.file.empty())
      file_.refuse("it has annotations of the image ", image.id, ", which is not among its images");
    const std::filesystem::path path = root_ / image.file;
    naming([&] { return path.native(); },
           [&] {
             const Geometry geometry = reader_->fill([&] { return read_bytes(path); }, row, 0);
             if (image.width != 0 || image.height != 0) {
               check_target_size(image.width, image.height, geometry.moves().target_orientation,
                                 geometry.moves(), "its entry in " + printable(file_.name()));
             }
             write_boxes(image, geometry, row);
           });
    row.span<std::int64_t>(3)[0] = image.id;
  }

 private:
  void write_boxes(const CocoImage& image, const Geometry& geometry, Row& row) const {
    const auto count = std::ssize(image.categories);
    const at::Tensor moved = geometry.boxes(
        at::from_blob(const_cast<double*>(image.corners.data()), {count, 4}, at::kDouble));
    std::vector<float> boxes;
    std::vector<std::int64_t> labels;
    for (std::int64_t i = 0; i < count; ++i) {
      const auto category = std::ranges::lower_bound(category_ids_, image.categories[i]);
      if (category == category_ids_.end() || *category != image.categories[i]) {
        fail("a box has the category ", image.categories[i], ", which ", printable(file_.name()),
             " does not list");
      }
      const double* box = moved.const_data_ptr<double>() + 4 * i;
      if (box[2] - box[0] < 1 || box[3] - box[1] < 1) continue;
      boxes.insert(boxes.end(), box, box + 4);
      labels.push_back(category - category_ids_.begin());
    }
    row.resize(1, std::ssize(labels));
    row.resize(2, std::ssize(labels));
    std::ranges::copy(boxes, row.span<float>(1).begin());
    std::ranges::copy(labels, row.span<std::int64_t>(2).begin());
  }

  std::filesystem::path root_;
  SourceFile file_;
  std::vector<CocoImage> images_;
  std::vector<std::string> classes_;
  std::vector<std::int64_t> category_ids_;
  std::string fingerprint_;
  std::optional<PictureReader> reader_;
};

}  // namespace
}  // namespace detail

std::shared_ptr<CocoBoxes> coco_boxes(const std::filesystem::path& pictures,
                                      const std::filesystem::path& annotations,
                                      const ImageOptions& options) {
  return std::make_shared<detail::CocoFile>(pictures, annotations, options);
}

}  // namespace hodcart
