#include "folder/index.hpp"

#include <set>

#include "folder/shard_file.hpp"
#include "io/input.hpp"
#include "json.hpp"

namespace hodcart::detail {
namespace {

std::string file_inside(const Value& tensor, const Value& file) {
  if (file.kind() != Value::Kind::string || file.as<std::string>().empty()) {
    fail_damaged("it is damaged: the file of ", describe(tensor), " is ", describe(file));
  }
  const std::filesystem::path path = file.as<std::string>();
  if (!stays_inside(path)) {
    fail_damaged("it puts ", describe(tensor), " in ", describe(file), ", which leaves the folder");
  }
  return path.lexically_normal();
}

Dict object_in(const Dict& root, const char* key) {
  const Value member = root.get(key).value_or(Value());
  return member.kind() == Value::Kind::dict ? member.as<Dict>() : Dict();
}

}  // namespace

// The length that a safetensors file begins with can look like JSON, but has zeros.
bool is_shard_index(std::string_view start) {
  const std::size_t first = start.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  return first != std::string_view::npos && start[first] == '{' &&
         start.substr(0, 8).find('\0') == std::string_view::npos;
}

ModelIndex read_shard_index(const std::filesystem::path& path) {
  constexpr std::uint64_t largest = 100'000'000;
  Input input(path, /*is_sparing=*/false);
  if (input.size() > largest)
    fail_unsupported("it has ", input.size(), " bytes; an index's limit is 100 MB");
  const Value json = read_json(input.take(input.size()), "the index");
  const Dict root = json.kind() == Value::Kind::dict ? json.as<Dict>() : Dict();

  ModelIndex index;
  std::set<std::string> files;
  for (const auto& [tensor, file] : object_in(root, "weight_map")) {
    index.file_of.set(tensor, *files.insert(file_inside(tensor, file)).first);
  }
  if (files.empty()) {
    fail_unsupported(
        "it is JSON, but no model's index: it has no \"weight_map\" that names tensors");
  }
  index.files.assign(files.begin(), files.end());
  for (const auto& [key, text] : object_in(root, "metadata")) {
    if (text.kind() == Value::Kind::string && !key.as<std::string>().starts_with("total_")) {
      index.metadata.set(key, text);
    }
  }
  return index;
}

}  // namespace hodcart::detail
