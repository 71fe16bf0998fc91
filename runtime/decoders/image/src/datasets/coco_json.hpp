#pragma once

#include <hodcart/file.hpp>
#include <map>

namespace hodcart::detail {

struct CocoImage {
  std::int64_t id = 0;
  std::string file{};  // Empty, if only annotations name the id.
  /// Whether `file` is the last folder and the name of an address, as LVIS gives it.
  bool is_from_url = false;
  std::int64_t width = 0;
  std::int64_t height = 0;
  std::vector<double> corners{};  // Four for each box.
  std::vector<std::int64_t> categories{};
  /// What makes it a bad example, if anything does.
  std::string fault{};
};

struct CocoContents {
  /// By their ids. After them comes a bad example for each entry that has no id that can be read.
  std::vector<CocoImage> images;
  std::map<std::int64_t, std::string> categories;
};

/// Throws Error, with the path, for a file that is not COCO's JSON.
CocoContents read_coco_json(const File& file);

}  // namespace hodcart::detail
