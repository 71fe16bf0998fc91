#include <hodcart/detail/each_file.hpp>
#include <hodcart/detail/patterns.hpp>
#include <hodcart/detail/prefetch.hpp>
#include <hodcart/detail/provenance.hpp>

#include "indexing.hpp"
#include "tar_reader.hpp"

namespace hodcart::detail {
namespace {

/// Where one member of a compressed shard goes.
struct Destination {
  std::int64_t in_tar;
  std::span<char> into;
};

/// A hard link has several destinations.
void read_members(const File& file, std::vector<Destination> wanted) {
  std::ranges::sort(wanted, {}, &Destination::in_tar);
  TarReader tar(file);
  auto next = wanted.begin();
  while (const std::optional<TarReader::Header> header = tar.next()) {
    const auto is_next = [&] {
      return next != wanted.end() && next->in_tar == header->offset &&
             std::ssize(next->into) == header->size;
    };
    if (!is_next()) continue;
    const std::span<char> first = next->into;
    tar.read(first);
    for (++next; is_next(); ++next) std::ranges::copy(first, next->into.begin());
  }
  if (next != wanted.end()) fail_damaged("it does not have the members that its index lists");
}

// A tar's headers say when it was written, so those of a plain one are left out.
std::string digest_of_members(const File& file, const ShardIndex& index) {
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
  // In a store, each sample would otherwise wait for the one before.
  const auto ask_for_pair = [&](std::int64_t member) {
    constexpr std::int64_t most_bytes = 128 << 10;
    for (const ShardIndex::Entry* entry : {with_bytes[member], with_bytes[(member + 1) % count]})
      prefetch(file, entry->offset, std::min(entry->size, most_bytes));
    return std::string();
  };
  digest_of_samples(count, ask_for_pair);
  return digest_of(sizes) + digest_of_samples(count, digest_of_pair);
}

}  // namespace

std::vector<File> open_shards(const std::vector<std::filesystem::path>& paths,
                              std::string_view function) {
  const FileSearch search{
      function,
      {".json", ".jsonl", ".parquet", ".csv", ".txt", ".index", ".idx", ".pt", ".yaml", ".log"}};
  const std::vector<std::filesystem::path> found = find_files(paths, search);
  return {found.begin(), found.end()};
}

Shards::Shards(const std::vector<std::filesystem::path>& paths, ExampleRules rules,
               const TarShardOptions& options, std::string_view function)
    : rules_(std::move(rules)), files_(open_shards(paths, function)) {
  indices_ = index_shards(files_, rules_.json_key, options);

  std::vector<std::vector<std::int32_t>> members(files_.size());
  std::vector<std::string> digests(files_.size());
  std::vector<std::string> contents(files_.size());
  const std::size_t width = rules_.members.size() + 1;
  for_each_file(
      files_.size(),
      [&](std::size_t shard) {
        members[shard] = naming_file(files_[shard], [&] {
          return group_members(indices_[shard], rules_, options.dots_in_keys);
        });
        for (std::size_t i = width - 1; i < members[shard].size(); i += width) {
          digests[shard] =
              digest_of(digests[shard].append(indices_[shard][members[shard][i]].name));
        }
        if (!indices_[shard].is_compressed) stop_reading_ahead(files_[shard]);
        contents[shard] = digest_of_members(files_[shard], indices_[shard]);
      },
      {}, threads_to_open(files_.front().path()));
  std::string by_name;
  std::string by_content;
  for (std::size_t shard = 0; shard < files_.size(); ++shard) {
    std::ranges::copy(std::exchange(members[shard], {}), std::back_inserter(members_));
    starts_.push_back(static_cast<std::int64_t>(members_.size() / width));
    by_name =
        digest_of(concat(by_name, files_[shard].path().filename().native(), '/', digests[shard]));
    by_content = digest_of(concat(by_content, contents[shard], '/', digests[shard]));
  }
  const std::string counts = concat(size(), " examples in ", files_.size(), " shards ");
  fingerprint_ = {counts + by_name, counts + "that hold " + by_content};
  make_blocks(options.cache_bytes);
}

void Shards::make_blocks(std::optional<std::int64_t> cache_bytes) {
  if (cache_bytes && *cache_bytes < 0)
    fail("cache_bytes cannot be negative, but it is ", *cache_bytes);
  if (std::ranges::none_of(indices_, &ShardIndex::is_compressed)) return;
  std::vector<Field> fields;
  for (const MemberRule& rule : rules_.members) {
    const std::string name = std::to_string(fields.size());
    fields.push_back(rule.is_read ? bytes_field(name) : Field{name, at::kLong, {}});
  }
  std::vector<BlockStore::Part> parts;
  for (std::size_t shard = 0; shard < files_.size(); ++shard) {
    BlockStore::Part& part =
        parts.emplace_back(BlockStore::Part{starts_[shard + 1] - starts_[shard], 0, files_[shard]});
    for (std::size_t rule = 0; rule < fields.size() && indices_[shard].is_compressed; ++rule) {
      part.bytes += part.examples * fixed_bytes_of(fields[rule]);
      for (std::int64_t i = starts_[shard]; i < starts_[shard + 1]; ++i)
        part.bytes += bytes_read(shard, i, rule);
    }
  }
  schema_ = std::make_shared<const Schema>(std::move(fields));
  store_.emplace(schema_, std::move(parts), printable(files_.front().path().native()), cache_bytes,
                 [this](std::size_t shard) { return decompress(shard); });
  Blocks blocks = *store_->blocks();
  for (Block& block : blocks.list) {
    if (!indices_[block.number].is_compressed) block.cache = nullptr;
  }
  blocks_ = std::make_shared<const Blocks>(std::move(blocks));
}

void Shards::add_provenance(Provenance& provenance) const {
  provenance.recipe.add(std::string_view(reinterpret_cast<const char*>(members_.data()),
                                         members_.size() * sizeof(members_[0])));
  for (const File& file : files_) provenance.add_file(file);
}

std::size_t Shards::shard_of(std::int64_t example) const {
  check_index(example, size());
  return run_holding(starts_, example);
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
  refuse_file(files_[shard], ErrorKind::damaged, "the example of ",
              quote(indices_[shard][members_of(example).back()].name), " has no ",
              rules_.members[rule].name);
}

std::string Shards::path_of(std::int64_t example, std::size_t rule) const {
  const std::size_t shard = shard_of(example);
  const ShardMember named =
      find(example, rule).value_or(indices_[shard][members_of(example).back()]);
  return (files_[shard].path().native() + '/').append(named.name);
}

std::int64_t Shards::bytes_read(std::size_t shard, std::int64_t example, std::size_t rule) const {
  const std::int32_t member = members_of(example)[rule];
  if (member < 0 || !rules_.members[rule].is_read) return 0;
  const std::int64_t size = indices_[shard].entries[member].size;
  return size > rules_.members[rule].most_bytes ? 0 : size;
}

BlockCache::InMemory Shards::decompress(std::size_t shard) const {
  const auto block = std::make_shared<ExampleBlock>(schema_);
  const std::int64_t first = starts_[shard];
  block->rows = starts_[shard + 1] - first;
  std::vector<Destination> wanted;
  for (std::size_t rule = 0; rule < schema_->size(); ++rule) {
    BlockMemory& values = block->columns[rule].values;
    BlockMemory& extents = block->columns[rule].extents;
    const std::int64_t fixed_bytes = block->rows * fixed_bytes_of((*schema_)[rule]);
    if (!rules_.members[rule].is_read) {
      std::fill_n(values.extend(fixed_bytes), fixed_bytes, 0);
      continue;
    }
    auto* extent = reinterpret_cast<std::int64_t*>(extents.extend(fixed_bytes));
    std::int64_t total = 0;
    for (std::int64_t row = 0; row < block->rows; ++row) {
      const std::int64_t size = bytes_read(shard, first + row, rule);
      total += size;
      extent[2 * row] = total;
      extent[2 * row + 1] = size;
    }
    char* out = values.extend(total);
    for (std::int64_t row = 0; row < block->rows; ++row) {
      const std::size_t size = extent[2 * row + 1];
      if (size > 0) wanted.push_back({member(first + row, rule).offset, {out, size}});
      out += size;
    }
  }
  naming_file(files_[shard], [&] { read_members(files_[shard], std::move(wanted)); });
  return block;
}

void Shards::fetch_ahead(std::int64_t example, Fetching& fetching) const {
  const std::size_t shard = shard_of(example);
  const File& file = files_[shard];
  if (indices_[shard].is_compressed && store_) {
    if (store_->part_to_fetch(example, fetching)) fetching.want(file, 0, file.size());
    return;
  }
  for (std::size_t rule = 0; rule < rules_.members.size(); ++rule) {
    if (const std::int64_t size = bytes_read(shard, example, rule); size > 0)
      fetching.want_example(file, indices_[shard].entries[members_of(example)[rule]].offset, size);
  }
}

// Examples mostly have as many members each, which tells where the entries of one lie.
void Shards::expect(std::int64_t example) const noexcept {
  if (example < 0 || example >= size()) return;
  __builtin_prefetch(members_of(example).data());
  const std::size_t shard = run_holding(starts_, example);
  const std::vector<ShardIndex::Entry>& entries = indices_[shard].entries;
  const std::int64_t each = std::ssize(entries) / (starts_[shard + 1] - starts_[shard]);
  prefetch_run(entries.data() + (example - starts_[shard]) * each, each * sizeof(entries[0]));
}

void Shards::write_members(Row& row, const Dataset& owner) const {
  const std::int64_t example = row.index();
  const std::size_t shard = shard_of(example);
  const ShardIndex& index = indices_[shard];
  bool has_read = false;
  for (std::size_t rule = 0; rule < rules_.members.size(); ++rule) {
    if (!rules_.members[rule].is_read || !row.wants(rule)) continue;
    const std::int32_t number = members_of(example)[rule];
    if (number < 0) static_cast<void>(member(example, rule));
    const ShardIndex::Entry& entry = index.entries[number];
    if (entry.size > rules_.members[rule].most_bytes) {
      fail_unsupported(printable(path_of(example, rule)), ": it is larger than ",
                       rules_.members[rule].most_bytes >> 30, " GiB");
    }
    if (!index.is_compressed)
      files_[shard].read(entry.offset, row.uninitialized_text(rule, entry.size));
    has_read = true;
  }
  if (!has_read) return files_[shard].check();
  if (index.is_compressed) store_->write(row, owner);
}

}  // namespace hodcart::detail
