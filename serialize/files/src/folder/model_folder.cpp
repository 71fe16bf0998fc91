#include "folder/model_folder.hpp"

#include <hodcart/detail/nodes.hpp>

#include "about.hpp"
#include "folder/listing.hpp"
#include "formats.hpp"

namespace hodcart::detail {
namespace {

/// Where both have an attribute, or a key in one such as the metadata, the earlier stays.
void merge_attribute(const Dict& whole, const std::string& name, const Value& added) {
  const Value earlier = attribute_of(whole, name);
  if (earlier.is_none()) return set_attribute(whole, name, added);
  if (earlier.kind() != Value::Kind::dict || added.kind() != Value::Kind::dict) return;
  Dict both = earlier.as<Dict>();
  for (const auto& [key, value] : added.as<Dict>()) {
    if (!both.contains(key)) both.set(key, value);
  }
}

}  // namespace

bool is_model_folder(const std::filesystem::path& path) {
  return is_folder(path) || is_shard_index(Input(path, /*is_sparing=*/true).peek(64));
}

// The index's own folder is that of its name: in the hub's cache, its target lies among the blobs.
ModelFolder::ModelFolder(const std::filesystem::path& path)
    : folder_(is_folder(path) ? path : path.parent_path()),
      index_(is_folder(path) ? weights_in(path) : read_shard_index(path)) {
  for (const std::string& name : index_.files) {
    shards_.push_back({name, about(name, [&] { return ShardFile(folder_ / name); })});
  }
  for (const auto& [tensor, file] : index_.file_of) {
    std::ranges::lower_bound(shards_, held_text(file), {}, &Shard::name)->listed.push_back(tensor);
  }
}

std::uint64_t ModelFolder::largest_shard_bytes() const {
  std::uint64_t largest = 0;
  for (const Shard& shard : shards_) largest = std::max(largest, shard.file.bytes());
  return largest;
}

void ModelFolder::check_unchanged() const {
  for (const Shard& shard : shards_) about(shard.name, [&] { shard.file.check_unchanged(); });
}

// An entry that the index does not know is kept, as Hugging Face's loaders keep it.
void ModelFolder::follow_index(const Shard& shard, const Value& contents) const {
  if (contents.kind() != Value::Kind::dict) {
    fail_damaged("it holds ", describe(contents.kind()), ", and not a Dict of weights");
  }
  Dict entries = contents.as<Dict>();
  for (const Value& tensor : shard.listed) {
    if (!entries.contains(tensor))
      fail_damaged("it lacks ", describe(tensor), ", which the index puts in it");
  }
  std::vector<Value> elsewhere;
  for (const auto& [key, value] : entries) {
    const std::optional<Value> file = index_.file_of.get(key);
    if (file && held_text(*file) != shard.name) elsewhere.push_back(key);
  }
  for (const Value& key : elsewhere) entries.erase(key);
}

Contents ModelFolder::read_shard(std::size_t number, const LoadOptions& options, Reading reading,
                                 Scratch* scratch) const {
  const Shard& shard = shards_.at(number);
  return about(shard.name, [&] {
    Contents contents = read_one_file(shard.file.path(), options, reading, scratch);
    shard.file.check_unchanged();
    follow_index(shard, contents.value);
    return contents;
  });
}

Contents ModelFolder::read_all(const LoadOptions& options, Reading reading) const {
  Dict whole;
  for (const auto& [tensor, file] : index_.file_of) whole.set(tensor, {});
  Contents all{.value = whole, .format = Format::safetensors, .files = shards()};

  std::uint64_t total = 0;
  for (const Shard& shard : shards_) total += shard.file.bytes();
  LoadOptions each = options;
  if (options.progress) {
    each.progress = [&](std::uint64_t done, std::uint64_t /*of_shard*/) {
      options.progress(all.file_bytes + done, total);
    };
  }
  for (std::size_t number = 0; number < shards(); ++number) {
    const Contents shard = read_shard(number, each, reading);
    const auto entries = shard.value.as<Dict>();
    for (const auto& [key, value] : entries) {
      if (whole.contains(key) && !index_.file_of.contains(key)) {
        fail_damaged("two shards have ", describe(key), ", and no index says which one counts");
      }
      whole.set(key, value);
    }
    for (const auto& [name, value] :
         children(ordered_dict_parts(entries).attributes).value_or(Named())) {
      merge_attribute(whole, name, value);
    }
    all.format = shard.format;
    all.script.insert(all.script.end(), shard.script.begin(), shard.script.end());
    all.file_bytes += shard.file_bytes;
    if (options.progress && reading != Reading::outline) options.progress(all.file_bytes, total);
  }
  // A single file would have had these, but only as safetensors.
  if (!index_.metadata.empty() && all.format == Format::safetensors) {
    merge_attribute(whole, std::string(metadata_key), index_.metadata);
  }
  check_unchanged();
  return all;
}

}  // namespace hodcart::detail
