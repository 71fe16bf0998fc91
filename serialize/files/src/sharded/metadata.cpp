#include "sharded/metadata.hpp"

#include <hodcart/detail/nodes.hpp>
#include <hodcart/pickle.hpp>

#include "about.hpp"
#include "sharded/tiling.hpp"
#include "tensor_data.hpp"
#include "torch/dtypes.hpp"

namespace hodcart::detail {
namespace {

Value member_of(const Value& object, const char* name) {
  return object.as<Object>().state().as<Dict>().get(name).value_or(Value());
}

// A torch.Size is pickled as a call with one tuple.
std::vector<std::int64_t> numbers_in(const Value& size) {
  const Value sequence = size.kind() == Value::Kind::object ? size.as<Object>().args()[0] : size;
  std::vector<std::int64_t> numbers;
  for (const Value& number : elements_of(sequence)) numbers.push_back(number.as<std::int64_t>());
  return numbers;
}

// Before PyTorch 2.3 the properties were pickled as attributes.
at::ScalarType dtype_among(const Value& properties) {
  const Value state = properties.as<Object>().state();
  const Value dtype = state.kind() == Value::Kind::dict ? state["dtype"] : state[0];
  const std::optional<at::ScalarType> known = dtype_named(object_node(dtype.as<Object>()).name);
  if (!known || at::isQIntType(*known))
    fail_unsupported("hodcart cannot join chunks of ", describe(dtype));
  return *known;
}

/// Finds the zip of an entry, or of its chunk at some offsets.
class StoredItems {
 public:
  StoredItems(std::filesystem::path folder, const Dict& storage_data) : folder_(std::move(folder)) {
    for (const auto& [index, info] : storage_data) {
      const Value offsets = member_of(index, "offset");
      infos_[{member_of(index, "fqn").as<std::string>(),
              offsets.is_none() ? std::vector<std::int64_t>() : numbers_in(offsets)}] = info;
    }
  }

  StoredItem find(const std::string& name, const std::vector<std::int64_t>& offsets) {
    const auto found = infos_.find({name, offsets});
    if (found == infos_.end()) fail_damaged("no file has its part at ", at::IntArrayRef(offsets));
    const Value& info = found->second;
    if (const Value coded = member_of(info, "transform_descriptors"); !coded.is_none()) {
      fail_unsupported("it is stored through the extension ", describe(coded[0]),
                       ", which hodcart cannot read");
    }
    const auto file_name = member_of(info, "relative_path").as<std::string>();
    if (!stays_inside(file_name))
      fail_damaged("its file, ", quote(file_name), ", leaves the folder");
    File& file = file_named(file_name);
    StoredItem item{file.shard, member_of(info, "offset").as<std::uint64_t>(),
                    member_of(info, "length").as<std::uint64_t>()};
    // Items that overlapped could make a small folder claim any amount of memory.
    file.claimed += item.bytes;
    if (std::max(item.offset + item.bytes, file.claimed) > file.shard->bytes()) {
      fail_damaged(quote(file_name), " is cut short: it has only ", file.shard->bytes(), " bytes");
    }
    return item;
  }

  void count_files(ShardedMetadata& metadata) const {
    metadata.files = files_.size();
    for (const auto& [name, file] : files_) metadata.file_bytes += file.shard->bytes();
  }

 private:
  struct File {
    std::shared_ptr<const ShardFile> shard;
    std::uint64_t claimed = 0;
  };

  File& file_named(const std::filesystem::path& name) {
    File& file = files_[name.lexically_normal()];
    if (!file.shard) {
      file.shard = about(name, [&] { return std::make_shared<const ShardFile>(folder_ / name); });
    }
    return file;
  }

  std::filesystem::path folder_;
  std::map<std::pair<std::string, std::vector<std::int64_t>>, Value> infos_;
  std::map<std::string, File> files_;
};

void describe_tensor(ShardedEntry& entry, const Value& described, StoredItems& items) {
  entry.dtype = dtype_among(member_of(described, "properties"));
  entry.sizes = numbers_in(member_of(described, "size"));
  element_count(entry.sizes);
  const Value chunks = member_of(described, "chunks");
  for (const Value& listed : elements_of(chunks)) {
    TensorChunk chunk{numbers_in(member_of(listed, "offsets")),
                      numbers_in(member_of(listed, "sizes"))};
    if (element_count(chunk.sizes) > 0) entry.chunks.push_back(std::move(chunk));
  }
  check_tiling(entry.sizes, entry.chunks);
  for (TensorChunk& chunk : entry.chunks) {
    chunk.stored = items.find(entry.name, chunk.offsets);
    if (byte_count(element_count(chunk.sizes), c10::elementSize(entry.dtype)) >
        chunk.stored.bytes) {
      fail_damaged("a chunk of shape ", at::IntArrayRef(chunk.sizes), " has ", chunk.stored.bytes,
                   " bytes");
    }
  }
}

Value unpickled_metadata(const std::filesystem::path& path) {
  Input input(path, /*is_sparing=*/false);
  Value metadata = unpickle(input.take(input.size()));
  if (metadata.kind() != Value::Kind::object || object_node(metadata).name != "Metadata") {
    fail_unsupported("it holds ", describe(metadata),
                     ", and not the Metadata of torch.distributed.checkpoint");
  }
  return metadata;
}

}  // namespace

ShardedMetadata read_sharded_metadata(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / ".metadata";
  if (status_of(path).kind == FileStatus::Kind::missing) {
    fail_damaged(
        "it has .distcp files but no .metadata: the save did not finish, a copy left hidden files "
        "out, or it was made with use_collectives=False");
  }
  const ShardFile file(path);
  const Value metadata = about(".metadata", [&] { return unpickled_metadata(path); });
  const auto dict_named = [&](const char* name) {
    return about(concat(".metadata: ", name), [&] { return member_of(metadata, name).as<Dict>(); });
  };
  StoredItems items(folder, dict_named("storage_data"));
  const Value paths = member_of(metadata, "planner_data");

  ShardedMetadata result;
  for (const auto& listed : dict_named("state_dict_metadata")) {
    ShardedEntry entry{listed.first.as<std::string>()};
    about(quote(entry.name), [&] {
      const bool is_nested =
          paths.kind() == Value::Kind::dict && paths.as<Dict>().contains(entry.name);
      entry.keys = is_nested ? elements_of(paths[entry.name]) : std::vector{listed.first};
      if (object_node(listed.second.as<Object>()).name == "BytesStorageMetadata") {
        entry.plain = items.find(entry.name, {});
      } else {
        describe_tensor(entry, listed.second, items);
      }
    });
    result.entries.push_back(std::move(entry));
  }
  items.count_files(result);
  about(".metadata", [&] { file.check_unchanged(); });
  return result;
}

}  // namespace hodcart::detail
