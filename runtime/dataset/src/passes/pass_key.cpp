#include "pass_key.hpp"

#include <dlfcn.h>
#include <link.h>

#include <hodcart/detail/block_cache.hpp>
#include <hodcart/detail/provenance.hpp>
#include <set>

namespace hodcart::detail {
namespace {

// A new release may read the same file in another way, so its results are its own.
constexpr std::string_view release = HODCART_VERSION;
constexpr const char* own_program = "/proc/self/exe";

using SamplePositions = std::vector<std::vector<std::int64_t>>;

/// Each block that a sample touches is decoded at every start, so it touches only a few.
std::vector<PassRange> sampled_ranges(const PassRunner& runner) {
  constexpr std::int64_t most_ranges = 4;
  constexpr std::int64_t most_bytes = 16 << 20;
  const std::int64_t size = runner.size();
  const Blocks* blocks = runner.blocks().get();
  const auto range_at = [&](std::int64_t number, std::int64_t count) {
    const PassRange even{size * number / count, size * (number + 1) / count};
    if (blocks == nullptr || even.begin == even.end) return std::pair(even, std::int64_t{0});
    const std::int64_t position = (size - 1) * number / (count - 1);
    const auto block = std::ranges::upper_bound(blocks->list, position, {}, &Block::end);
    if (!block->cache) return std::pair(even, std::int64_t{0});
    const std::int64_t begin = block == blocks->list.begin() ? 0 : std::prev(block)->end;
    return std::pair(PassRange{begin, block->end}, block->cache->estimated_bytes(block->number));
  };
  const std::int64_t count =
      range_at(0, most_ranges).second > most_bytes / most_ranges ? 2 : most_ranges;
  std::vector<PassRange> ranges;
  for (std::int64_t number = 0; number < count; ++number) {
    const PassRange range = range_at(number, count).first;
    if (range.begin < range.end) ranges.push_back(range);
  }
  return ranges;
}

// Each position is drawn within its stratum, or data with a period could hide between them.
SamplePositions sample_positions(const PassRunner& runner) {
  const std::vector<PassRange> ranges = sampled_ranges(runner);
  const std::int64_t in_all = std::clamp<std::int64_t>(runner.size() / 32, 32, 256);
  Random random(0);
  SamplePositions positions;
  for (const auto [begin, end] : ranges) {
    const std::int64_t count = std::min(in_all / std::ssize(ranges), end - begin);
    std::vector<std::int64_t>& own = positions.emplace_back();
    for (std::int64_t i = 0; i < count; ++i) {
      own.push_back(begin +
                    random.integer((end - begin) * i / count, (end - begin) * (i + 1) / count));
    }
  }
  return positions;
}

std::uint64_t hash_of_sample(const std::vector<PassChunk>& chunks) {
  Hasher hash;
  for (const PassChunk& chunk : chunks) {
    hash.add(chunk.part.indices.bytes());
    for (const ExampleBlock::Column& column : chunk.part.results->columns) {
      hash.add(column.values.bytes(), column.extents.bytes());
    }
    for (const SkippedExample& failure : chunk.failures) hash.add(failure.index);
  }
  return hash.value();
}

void add_binary(Hasher& hash, const std::string& path) {
  const FileVersion version = version_or_none(path);
  hash.add(version.size, version.stamp);
}

/// The program, the libraries that it had loaded at its first pass, and those that hold this code.
std::uint64_t build_of(const std::vector<const std::type_info*>& user_code) {
  static const std::uint64_t at_first = [] {
    std::set<std::string> paths{own_program};
    dl_iterate_phdr(
        [](dl_phdr_info* library, std::size_t, void* found) {
          static_cast<std::set<std::string>*>(found)->emplace(library->dlpi_name);
          return 0;
        },
        &paths);
    Hasher hash;
    for (const std::string& path : paths) add_binary(hash, path);
    return hash.value();
  }();
  Hasher hash;
  hash.add(at_first);
  for (const std::type_info* type : user_code) {
    Dl_info symbol{};
    link_map* library = nullptr;
    const bool is_found =
        dladdr1(type, &symbol, reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP) != 0;
    if (is_found) add_binary(hash, library->l_name);
  }
  return hash.value();
}

}  // namespace

PassKey::PassKey(const PassWork& work, const PassOptions& options, PassRunner& runner) {
  Provenance provenance;
  work.dataset.add_provenance(provenance);
  if (work.user_code != nullptr) provenance.add_user_code(*work.user_code);
  provenance.add_fields(work.fields);
  provenance.recipe.add(release, runner.size(), work.dataset.fingerprint(), options.on_error);
  // The sample calls the functions, which may change what they have captured.
  const bool has_unnamed_code = !provenance.user_code.empty() && options.version.empty();
  if (has_unnamed_code) {
    for (const auto& digest : provenance.captured) provenance.versions.add(digest());
  }

  // A function of the user's may read from datasets that only it knows. The sample finds them, in
  // an order that depends on the workers.
  Mutex mutex;
  std::set<std::uint64_t> seen;
  std::set<std::array<std::uint64_t, 2>> hidden;
  FillContext context(0);
  context.on_inner_dataset = [&](const Dataset& inner) {
    if (const Lock lock(mutex); !seen.insert(RowAccess::id(inner)).second) return;
    Provenance own;
    inner.add_provenance(own);
    const Lock lock(mutex);
    hidden.insert({own.recipe.value(), own.versions.value()});
  };
  const SamplePositions positions = sample_positions(runner);
  const std::vector<PassChunk> chunks = runner.sample(positions, context);
  sample_ = hash_of_sample(chunks);
  provenance.versions.add(hidden);

  double bytes = 0;
  double examples = 0;
  for (std::size_t i = 0; i < chunks.size(); ++i) {
    bytes += static_cast<double>(chunks[i].part.results->bytes() + chunks[i].part.indices.size());
    examples += static_cast<double>(positions[i].size());
  }
  estimated_bytes_ = bytes / std::max(examples, 1.0) * static_cast<double>(runner.size());

  Hasher subject = provenance.paths;
  subject.add(work.name);
  for (const Field& field : work.fields) subject.add(field.name);
  Hasher inputs = provenance.versions;
  inputs.add(options.version);
  Hasher details = provenance.recipe;
  details.add(sample_);
  if (has_unnamed_code) {
    subject.add(std::string_view(program_invocation_short_name));
    // Python's ranks may each have imported other libraries, so neither result is the stale one.
    (provenance.captured.empty() ? inputs : details).add(build_of(provenance.user_code));
    for (const std::type_info* type : provenance.user_code) details.add(type->name());
    is_reusable_ = !options.cache.empty();
  }
  if (!is_reusable_) details.add(unique_name());
  subject_ = concat(CacheEntry::prefix, work.name, '-', subject.text(), '-');
  inputs_ = inputs.text() + '-';
  details_ = details.text();
}

void PassKey::refuse_unrepeatable(const PassWork& work, PassRunner& runner) const {
  FillContext context(0);
  if (hash_of_sample(runner.sample(sample_positions(runner), context)) == sample_) return;
  fail(work.name,
       " cannot take a dataset whose examples differ each time that they are read, as "
       "with random numbers from libtorch; ",
       work.advice_against_random);
}

}  // namespace hodcart::detail
