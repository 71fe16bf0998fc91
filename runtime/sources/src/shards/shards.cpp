#include <hodcart/detail/block_memory.hpp>
#include <hodcart/detail/content_digest.hpp>
#include <hodcart/detail/each_file.hpp>
#include <hodcart/detail/row_access.hpp>

#include "indexing.hpp"
#include "tar_reader.hpp"

namespace hodcart::detail {
namespace {

/// The members of a compressed shard that are read.
struct DecodedShard final : DecodedBlock {
  struct Place {
    std::int64_t in_tar;
    std::int64_t in_memory;
  };

  [[nodiscard]] std::int64_t bytes() const override {
    return memory.size() + std::ssize(places) * std::int64_t{sizeof(Place)};
  }

  BlockMemory memory;
  std::vector<Place> places;
};

// A tar's headers say when it was written, so those of a plain one are left out.
std::string digest_of_members(const SourceFile& file, const ShardIndex& index) {
  if (index.is_compressed) return content_digest(file);
  std::vector<std::int64_t> sizes;
  std::vector<const ShardIndex::Entry*> with_bytes;
  for (const ShardIndex::Entry& entry : index.entries) {
    sizes.push_back(entry.size);
    if (entry.size > 0) with_bytes.push_back(&entry);
  }
  // Neighbours are taken together, or every sample might be a label.
  const std::int64_t count = std::ssize(with_bytes);
  const auto digest_of_pair = [&](std::int64_t member) {
    const ShardIndex::Entry& first = *with_bytes[member];
    const ShardIndex::Entry& second = *with_bytes[(member + 1) % count];
    return content_digest(file, first.offset, first.size) +
           content_digest(file, second.offset, second.size);
  };
  return digest_of(sizes) + digest_of_samples(count, digest_of_pair);
}

}  // namespace

Shards::Shards(const std::vector<std::filesystem::path>& paths, ExampleRules rules,
               const TarShardOptions& options, std::string_view function)
    : rules_(std::move(rules)) {
  for (const std::filesystem::path& path : expanded(paths, function)) files_.emplace_back(path);
  indices_ = index_shards(files_, rules_.json_key, options);

  std::vector<std::vector<std::int32_t>> members(files_.size());
  std::vector<std::string> digests(files_.size());
  std::vector<std::string> contents(files_.size());
  const std::size_t width = rules_.members.size() + 1;
  for_each_file(files_.size(), [&](std::size_t shard) {
    try {
      members[shard] = group_members(indices_[shard], rules_, options.dots_in_keys);
    } catch (const Error& error) {
      files_[shard].refuse(error.what());
    }
    for (std::size_t i = width - 1; i < members[shard].size(); i += width) {
      digests[shard] = digest_of(digests[shard].append(indices_[shard][members[shard][i]].name));
    }
    contents[shard] = digest_of_members(files_[shard], indices_[shard]);
  });
  std::string by_name;
  std::string by_content;
  for (std::size_t shard = 0; shard < files_.size(); ++shard) {
    std::ranges::copy(std::exchange(members[shard], {}), std::back_inserter(members_));
    ends_.push_back(static_cast<std::int64_t>(members_.size() / width));
    by_name = digest_of(concat(by_name, files_[shard].name(), '/', digests[shard]));
    by_content = digest_of(concat(by_content, contents[shard], '/', digests[shard]));
  }
  const std::string counts = concat(size(), " examples in ", files_.size(), " shards ");
  fingerprint_ = {counts + by_name, counts + "that hold " + by_content};
  make_blocks(options.cache_bytes);
}

void Shards::make_blocks(std::optional<std::int64_t> cache_bytes) {
  std::vector<BlockCache::Size> sizes(files_.size());
  for (std::size_t shard = 0; shard < files_.size(); ++shard) {
    sizes[shard].examples = ends_[shard] - (shard == 0 ? 0 : ends_[shard - 1]);
    if (!indices_[shard].is_compressed) continue;
    for (const auto& [offset, size] : wanted_in(shard)) {
      sizes[shard].bytes += size + std::int64_t{sizeof(DecodedShard::Place)};
    }
  }
  cache_ =
      std::make_shared<BlockCache>(printable(files_.front().path().native()), sizes, cache_bytes,
                                   [this](std::size_t shard) { return decompress(shard); });
  if (std::ranges::none_of(indices_, &ShardIndex::is_compressed)) return;
  Blocks blocks = *blocks_in(cache_, sizes);
  for (Block& block : blocks.list) {
    if (!indices_[block.number].is_compressed) block.cache = nullptr;
  }
  blocks_ = std::make_shared<const Blocks>(std::move(blocks));
}

std::size_t Shards::shard_of(std::int64_t example) const {
  check_index(example, size());
  return std::ranges::upper_bound(ends_, example) - ends_.begin();
}

std::span<const std::int32_t> Shards::members_of(std::int64_t example) const {
  const std::size_t width = rules_.members.size() + 1;
  return std::span(members_).subspan(example * width, width);
}

std::optional<ShardMember> Shards::find(std::int64_t example, std::size_t rule) const {
  const ShardIndex& index = indices_[shard_of(example)];
  const std::int32_t member = members_of(example)[rule];
  return member < 0 ? std::nullopt : std::optional(index[member]);
}

ShardMember Shards::member(std::int64_t example, std::size_t rule) const {
  if (const std::optional<ShardMember> found = find(example, rule)) return *found;
  const std::size_t shard = shard_of(example);
  files_[shard].refuse("the example of ", quote(indices_[shard][members_of(example).back()].name),
                       " has no ", rules_.members[rule].name);
}

std::string Shards::path_of(std::int64_t example, std::size_t rule) const {
  const std::size_t shard = shard_of(example);
  const ShardMember named =
      find(example, rule).value_or(indices_[shard][members_of(example).back()]);
  return (files_[shard].path().native() + '/').append(named.name);
}

std::vector<std::pair<std::int64_t, std::int64_t>> Shards::wanted_in(std::size_t shard) const {
  std::vector<std::pair<std::int64_t, std::int64_t>> wanted;
  for (std::int64_t i = shard == 0 ? 0 : ends_[shard - 1]; i < ends_[shard]; ++i) {
    for (std::size_t rule = 0; rule < rules_.members.size(); ++rule) {
      const std::int32_t number = members_of(i)[rule];
      if (number < 0 || !rules_.members[rule].is_read) continue;
      const ShardIndex::Entry& member = indices_[shard].entries[number];
      if (member.size > 0) wanted.emplace_back(member.offset, member.size);
    }
  }
  std::ranges::sort(wanted);
  wanted.erase(std::unique(wanted.begin(), wanted.end()), wanted.end());
  return wanted;
}

BlockCache::Decoded Shards::decompress(std::size_t shard) const {
  const auto wanted = wanted_in(shard);
  auto decoded = std::make_shared<DecodedShard>();
  std::int64_t total = 0;
  for (const auto& [offset, size] : wanted) {
    decoded->places.push_back({offset, std::exchange(total, total + size)});
  }
  char* out = decoded->memory.extend(total);
  const Descriptor file = files_[shard].open();
  try {
    TarReader tar(file);
    auto next = wanted.begin();
    while (const std::optional<TarReader::Header> header = tar.next()) {
      if (next == wanted.end() || *next != std::pair(header->offset, header->size)) continue;
      tar.read({out, static_cast<std::size_t>(header->size)});
      out += (next++)->second;
    }
    if (next != wanted.end()) fail("it does not have the members that its index lists");
  } catch (const SystemFailure& error) {
    files_[shard].refuse(error.what());
  } catch (const Error& error) {
    files_[shard].check(file);
    throw DamagedBlock(concat(printable(files_[shard].path().native()), ": ", error.what()));
  }
  files_[shard].check(file);
  return decoded;
}

void Shards::read(std::int64_t example, std::size_t rule, std::span<char> into) const {
  const std::size_t shard = shard_of(example);
  const std::int64_t offset = member(example, rule).offset;
  if (!indices_[shard].is_compressed) return files_[shard].read(offset, into);
  files_[shard].check();
  if (into.empty()) return;
  const BlockCache::Decoded block = cache_->get(shard, 1);
  const auto& decoded = static_cast<const DecodedShard&>(*block);
  const auto place =
      std::ranges::lower_bound(decoded.places, offset, {}, &DecodedShard::Place::in_tar);
  std::memcpy(into.data(), decoded.memory.data() + place->in_memory, into.size());
}

}  // namespace hodcart::detail
