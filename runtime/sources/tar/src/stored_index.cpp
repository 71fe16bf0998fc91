// The index of some shards, as a file of PyTorch's. docs/shards.md has its keys.

#include <ATen/ops/from_blob.h>

#include <hodcart/detail/disk_cache.hpp>
#include <hodcart/detail/each_file.hpp>
#include <hodcart/detail/hashing.hpp>

#include "indexing.hpp"

namespace hodcart::detail {
namespace {

constexpr std::string_view index_kind = "hodcart shard index";
constexpr std::int64_t index_version = 1;
constexpr std::int64_t entry_numbers = sizeof(ShardIndex::Entry) / sizeof(std::int64_t);

Dict stored_shards(const std::filesystem::path& path) {
  if (version_or_none(path) == FileVersion()) return {};
  const std::string shown = printable(path.native());
  Value stored;
  try {
    stored = load(path);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::system) throw;
    fail_as(error.kind(), error.what(),
            "; if it is the shards' index, delete it and it is made again");
  }
  const std::optional<Value> kind =
      stored.kind() == Value::Kind::dict ? stored.as<Dict>().get("kind") : std::nullopt;
  if (!kind || kind->kind() != Value::Kind::string || kind->as<std::string>() != index_kind) {
    fail(shown, ": it is not an index of shards, and is left as it is; name another file");
  }
  if (const auto version = stored["version"].as<std::int64_t>(); version != index_version) {
    fail_unsupported(shown, ": the index has version ", version,
                     ", but this release of hodcart reads only ", index_version,
                     "; use a newer one, or name another file");
  }
  return stored["shards"].as<Dict>();
}

/// Nothing, if the shard has changed since.
std::optional<ShardIndex> restored(const Value& stored, const File& shard,
                                   const std::string& json_key) {
  if (stored["size"].as<std::int64_t>() != shard.size() ||
      stored["modified"].as<std::int64_t>() != shard.version().stamp ||
      (!json_key.empty() && stored["json_key"].as<std::string>() != json_key)) {
    return std::nullopt;
  }
  const at::Tensor entries = stored["members"].as<at::Tensor>().contiguous();
  const at::Tensor text = stored["text"].as<at::Tensor>().contiguous();
  if (entries.scalar_type() != at::kLong || entries.dim() != 2 ||
      entries.size(1) != entry_numbers || text.scalar_type() != at::kByte) {
    fail("its tensors are not an index's");
  }
  ShardIndex index;
  index.is_compressed = stored["compressed"].as<bool>();
  const auto* first = static_cast<const ShardIndex::Entry*>(entries.const_data_ptr());
  index.entries.assign(first, first + entries.size(0));
  const auto* letters = static_cast<const char*>(text.const_data_ptr());
  index.text.assign(letters, letters + text.numel());
  std::int64_t end = 0;
  for (const ShardIndex::Entry& entry : index.entries) {
    if (entry.name_end < end || entry.note_end < entry.name_end || entry.note_end > text.numel() ||
        entry.offset < 0 || entry.size < ShardMember::sparse ||
        (!index.is_compressed && entry.size > shard.size() - entry.offset)) {
      fail("a member lies outside its shard");
    }
    end = entry.note_end;
  }
  return index;
}

/// Shards in a store have their index in the disk cache, or each start would fetch them whole.
std::optional<CacheEntry> entry_for(const std::vector<File>& shards) try {
  if (!shards.front().remote()) return std::nullopt;
  Hasher paths;
  for (const File& shard : shards) paths.add(shard.path().native());
  return CacheEntry(disk_cache_folder() / concat(CacheEntry::prefix, "shards-", paths.text()),
                    /*is_private=*/true);
} catch (const Error&) {
  return std::nullopt;
}

/// It borrows from the index.
Dict to_store(ShardIndex& index, const File& shard, const std::string& json_key) {
  return {{"size", shard.size()},
          {"modified", shard.version().stamp},
          {"compressed", index.is_compressed},
          {"json_key", json_key},
          {"members", at::from_blob(index.entries.data(),
                                    {std::ssize(index.entries), entry_numbers}, at::kLong)},
          {"text", at::from_blob(index.text.data(), {std::ssize(index.text)}, at::kByte)}};
}

}  // namespace

std::vector<ShardIndex> index_shards(const std::vector<File>& shards, const std::string& json_key,
                                     const TarShardOptions& options) {
  const std::optional<CacheEntry> in_cache =
      options.index.empty() ? entry_for(shards) : std::nullopt;
  const std::filesystem::path path =
      in_cache ? in_cache->folder() / "index" : std::filesystem::path(given_path(options.index));
  const bool is_kept = !path.empty();
  Dict stored = is_kept ? stored_shards(path) : Dict();
  const auto key_of = [&](const File& shard) {
    if (shard.remote()) return printable(shard.path().native());
    const auto folder = std::filesystem::absolute(path).lexically_normal().parent_path();
    return printable(shard.path().lexically_normal().lexically_proximate(folder).native());
  };

  std::vector<ShardIndex> indices(shards.size());
  std::vector<std::size_t> missing;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    std::optional<ShardIndex> known;
    try {
      if (const auto entry = is_kept ? stored.get(key_of(shards[i])) : std::nullopt) {
        known = restored(*entry, shards[i], json_key);
      }
    } catch (const Error& error) {
      fail_damaged(printable(path.native()), ": the index is damaged (", error.what(),
                   "); delete it and it is made again");
    }
    known ? void(indices[i] = std::move(*known)) : missing.push_back(i);
  }

  const bool is_read_only = is_address(path.native());
  if (is_read_only && !missing.empty()) {
    log_line(
        printable(path.native()), " lacks ", missing.size(),
        " of these shards as they are now, so those are read whole; make it from their addresses "
        "with a local `index`, and upload that");
  }
  for_each_file(
      missing.size(),
      [&](std::size_t i) { indices[missing[i]] = index_shard(shards[missing[i]], json_key); },
      [&](std::uint64_t done, std::uint64_t total) {
        if (options.progress) options.progress(shards.size() - total + done, shards.size());
      });
  if (missing.empty() && options.progress) options.progress(shards.size(), shards.size());
  if (missing.empty() || !is_kept || is_read_only) return indices;

  for (const std::size_t i : missing) {
    stored.set(key_of(shards[i]), to_store(indices[i], shards[i], json_key));
  }
  save(Dict{{"kind", std::string(index_kind)}, {"version", index_version}, {"shards", stored}},
       path, {.format = Format::torch});
  return indices;
}

}  // namespace hodcart::detail
