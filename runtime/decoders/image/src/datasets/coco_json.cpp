// What is not needed, such as masks or Python's NaN for an area, is passed over unparsed.

#include "coco_json.hpp"

#include <simdjson.h>

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cmath>
#include <hodcart/detail/file_system.hpp>

namespace hodcart::detail {
namespace {

namespace ondemand = simdjson::ondemand;

/// A number, also in quotes.
std::optional<double> real_number_of(ondemand::value& value) {
  std::optional<double> number;
  if (value.type() == ondemand::json_type::string) {
    number = parsed_as<double>(trimmed(value.get_string().value()));
  } else if (double plain = 0; value.get_double().get(plain) == simdjson::SUCCESS) {
    number = plain;
  }
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::optional<std::int64_t> whole_number_of(ondemand::value& value) {
  std::string_view text = trimmed(value.raw_json_token());
  if (text.size() > 1 && text.starts_with('"')) text = trimmed(text.substr(1, text.size() - 2));
  if (const auto whole = parsed_as<std::int64_t>(text)) return whole;
  const std::optional<double> real = parsed_as<double>(text);
  if (!real || !(std::abs(*real) < 0x1p53) || *real != std::floor(*real)) return std::nullopt;
  return static_cast<std::int64_t>(*real);
}

bool is_null(ondemand::value& value) { return value.raw_json_token().starts_with("null"); }

/// The first thing that is wrong with an entry.
class EntryFault {
 public:
  std::optional<std::int64_t> whole_number(std::string_view key, ondemand::value& value) {
    const std::optional<std::int64_t> number = whole_number_of(value);
    if (!number)
      add("has ", quote(trimmed(value.raw_json_token())), " as its ", quote(key),
          ", which is no whole number");
    return number;
  }
  std::string_view text(std::string_view key, ondemand::value& value) {
    if (value.type() == ondemand::json_type::string) return value.get_string();
    if (!is_null(value)) add("has no text as its ", quote(key));
    return {};
  }
  void expect(bool is_there, std::string_view key) {
    if (!is_there) add("lacks ", quote(key));
  }
  template <class... Parts>
  void add(const Parts&... parts) {
    if (message.empty()) message = concat(parts...);
  }

  std::string message;
};

class CocoReader {
 public:
  CocoContents read(std::string_view text, std::size_t capacity) {
    ondemand::parser parser;
    ondemand::document document = parser.iterate(text, capacity);
    if (document.type() != ondemand::json_type::object) return {};
    for (ondemand::field member : document.get_object()) {
      section_ = member.unescaped_key().value();
      const auto add = section_ == "images"        ? &CocoReader::add_image
                       : section_ == "annotations" ? &CocoReader::add_annotation
                       : section_ == "categories"  ? &CocoReader::add_category
                                                   : nullptr;
      entry_ = 0;
      if (add == nullptr || is_null(member.value())) continue;
      for (ondemand::object entry : member.value().get_array()) {
        (this->*add)(entry);
        ++entry_;
      }
    }
    if (document.current_location().error() != simdjson::OUT_OF_BOUNDS)
      fail("more follows the end of its JSON");
    std::ranges::sort(contents_.images, {}, &CocoImage::id);
    std::ranges::move(strays_, std::back_inserter(contents_.images));
    return std::move(contents_);
  }

  [[nodiscard]] std::string place() const {
    return section_.empty() ? "" : concat("entry ", entry_, " of ", quote(section_));
  }

 private:
  CocoImage& image_with(std::optional<std::int64_t> id, const EntryFault& fault) {
    if (id && places_.try_emplace(*id, contents_.images.size()).second)
      contents_.images.push_back({*id});
    CocoImage& image = id ? contents_.images[places_[*id]] : strays_.emplace_back();
    if (image.fault.empty() && !fault.message.empty())
      image.fault = concat(place(), ' ', fault.message);
    return image;
  }

  void add_image(ondemand::object& entry) {
    EntryFault fault;
    std::optional<std::int64_t> id;
    std::array<std::int64_t, 2> size{};
    std::string file;
    std::string url;
    for (ondemand::field member : entry) {
      const ondemand::raw_json_string key = member.key();
      ondemand::value& value = member.value();
      if (key == "id")
        id = fault.whole_number("id", value);
      else if (key == "file_name")
        file = fault.text("file_name", value);
      else if (key == "coco_url" && value.type() == ondemand::json_type::string)
        url = fault.text("coco_url", value);
      else if (key == "width" && !is_null(value))
        size[0] = fault.whole_number("width", value).value_or(0);
      else if (key == "height" && !is_null(value))
        size[1] = fault.whole_number("height", value).value_or(0);
    }
    fault.expect(id.has_value(), "id");
    fault.expect(!file.empty() || !url.empty(), "file_name");
    CocoImage& image = image_with(id, fault);
    if (!image.file.empty()) fail(place(), " has the id of ", quote(image.file));
    image.is_from_url = file.empty() && !url.empty();
    image.file = image.is_from_url ? url.substr(url.rfind('/', url.rfind('/') - 1) + 1) : file;
    std::ranges::replace(image.file, '\\', '/');
    if (size[0] == 0 || size[1] == 0) return;
    image.width = size[0];
    image.height = size[1];
  }

  /// Gives how many numbers it has.
  static std::size_t read_box(ondemand::value& value, std::array<double, 4>& box,
                              EntryFault& fault) {
    if (value.type() != ondemand::json_type::array) {
      fault.add("has a \"bbox\" that is no list");
      return 0;
    }
    std::size_t count = 0;
    for (ondemand::value element : value.get_array()) {
      const std::optional<double> number = real_number_of(element);
      if (!number) fault.add("has a \"bbox\" with something that is no number");
      if (count < box.size()) box[count] = number.value_or(0);
      ++count;
    }
    if (count != 0 && count != box.size())
      fault.add("has a \"bbox\" of ", count, " numbers, not 4");
    if (box[2] < 0 || box[3] < 0) fault.add("has a \"bbox\" of a negative size");
    return count;
  }

  void add_annotation(ondemand::object& entry) {
    EntryFault fault;
    std::optional<std::int64_t> image_id;
    std::optional<std::int64_t> category;
    std::optional<std::size_t> numbers;
    std::array<double, 4> box{};
    bool is_crowd = false;
    for (ondemand::field member : entry) {
      const ondemand::raw_json_string key = member.key();
      ondemand::value& value = member.value();
      if (key == "image_id")
        image_id = fault.whole_number("image_id", value);
      else if (key == "category_id")
        category = fault.whole_number("category_id", value);
      else if (key == "bbox")
        numbers = read_box(value, box, fault);
      else if (key == "iscrowd")
        is_crowd = value.raw_json_token().starts_with("true") || whole_number_of(value) == 1;
    }
    fault.expect(image_id.has_value(), "image_id");
    fault.expect(numbers.has_value(), "bbox");
    fault.expect(category.has_value(), "category_id");
    if (is_crowd && image_id) fault = {};
    CocoImage& image = image_with(image_id, fault);
    if (is_crowd || !category || numbers != box.size() || !fault.message.empty()) return;
    image.corners.insert(image.corners.end(), {box[0], box[1], box[0] + box[2], box[1] + box[3]});
    image.categories.push_back(*category);
  }

  void add_category(ondemand::object& entry) {
    EntryFault fault;
    std::optional<std::int64_t> id;
    std::optional<std::string> name;
    for (ondemand::field member : entry) {
      if (member.key() == "id")
        id = fault.whole_number("id", member.value());
      else if (member.key() == "name")
        name = fault.text("name", member.value());
    }
    fault.expect(id.has_value(), "id");
    fault.expect(name.has_value(), "name");
    if (id && name && !contents_.categories.try_emplace(*id, *name).second)
      fault.add("has the id of an earlier one");
    if (!fault.message.empty()) fail(place(), ' ', fault.message);
  }

  CocoContents contents_;
  std::vector<CocoImage> strays_;
  boost::unordered_flat_map<std::int64_t, std::size_t> places_;  // In the images, by id.
  std::string section_;
  std::int64_t entry_ = 0;
};

}  // namespace

CocoContents read_coco_json(const File& file) {
  const auto size = static_cast<std::size_t>(file.size());
  if (size > simdjson::SIMDJSON_MAXSIZE_BYTES)
    refuse_file(file, ErrorKind::unsupported, "COCO's JSON has less than 4 GiB");
  simdjson::padded_string bytes(size);
  if (bytes.data() == nullptr) throw std::bad_alloc();
  file.read(0, {bytes.data(), size});
  const std::string_view text = trimmed({bytes.data(), size});
  CocoReader reader;
  CocoContents contents;
  try {
    contents = reader.read(text, text.size() + simdjson::SIMDJSON_PADDING);
  } catch (const simdjson::simdjson_error& error) {
    if (error.error() == simdjson::MEMALLOC) throw std::bad_alloc();
    refuse_file(file, ErrorKind::damaged, "it is not COCO's JSON",
                reader.place().empty() ? "" : ", at " + reader.place(), ": ", error.what());
  } catch (const Error& error) {
    refuse_file(file, ErrorKind::damaged, error.what());
  }
  if (contents.images.empty()) refuse_file(file, ErrorKind::damaged, "it has no \"images\"");
  if (std::ranges::all_of(contents.images,
                          [](const CocoImage& image) { return !image.fault.empty(); }))
    refuse_file(file, ErrorKind::damaged, contents.images.front().fault);
  return contents;
}

}  // namespace hodcart::detail
