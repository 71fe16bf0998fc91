#include <hodcart/datasets.hpp>
#include <hodcart/detail/block_store.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/provenance.hpp>

#include "pass.hpp"

namespace hodcart {
namespace detail {
namespace {

/// A stored pass's results, as they lie in its parts.
class StoredResults final : public BlockDataset<> {
 public:
  explicit StoredResults(const PassResult& result)
      : key_(result.key), subject_(result.subject), keeper_(result.keeper) {
    std::vector<BlockCache::InMemory> blocks;
    for (const PassPart& part : result.parts) {
      if (part.results->rows > 0) blocks.push_back(part.results);
    }
    make_store(result.schema, std::move(blocks));
  }

  void add_provenance(Provenance& provenance) const override {
    provenance.paths.add(subject_);
    provenance.versions.add(key_);
  }

 private:
  std::string key_;
  std::string subject_;
  std::shared_ptr<const void> keeper_;
};

/// The same in the order of their dataset, and with its fingerprint.
class Cached final : public BuiltIn<DatasetWrapper> {
 public:
  Cached(const PassResult& result, const Dataset& source)
      : BuiltIn(std::make_shared<StoredResults>(result), Role::select), ranking_(result.ranking()) {
    std::string left_out;
    if (result.rows() < result.examples)
      left_out = ", with only " + digest_of(result.sorted_indices());
    fingerprint_.by_content = source.fingerprint() + left_out;
    const FingerprintsByName as_in_older_positions;
    fingerprint_.by_name = source.fingerprint() + left_out;
  }

  [[nodiscard]] std::string fingerprint() const override { return fingerprint_.text(); }
  void add_provenance(Provenance& provenance) const override { inner().add_provenance(provenance); }
  void expect(std::int64_t /*index*/) const noexcept override {}

 private:
  void write(Row& row) const override {
    RowAccess::pass_on(row, {inner(), inner_index(row.index()), row.epoch()});
  }
  [[nodiscard]] std::int64_t inner_index(std::int64_t index) const noexcept override {
    return ranking_.empty() ? index : ranking_[index];
  }

  std::vector<std::int64_t> ranking_;
  FileFingerprint fingerprint_;
};

}  // namespace
}  // namespace detail

std::shared_ptr<Dataset> cached(const std::shared_ptr<const Dataset>& dataset,
                                const PassOptions& options) {
  const detail::PassWork work{
      .name = "cached",
      .dataset = detail::present(dataset),
      .fields = dataset->fields(),
      .add = detail::add_whole_example,
      .advice_against_random = "cache what comes before the random step, and add that step after",
      .replaces_dataset = true};
  return std::make_shared<detail::Cached>(detail::run_pass(work, options, /*is_stored=*/true),
                                          *dataset);
}

std::shared_ptr<Dataset> cached(const std::shared_ptr<const Dataset>& dataset,
                                const std::filesystem::path& folder, const PassOptions& options) {
  if (!options.cache.empty() && options.cache != folder) {
    detail::fail("cached has two folders: ", detail::quote(folder.native()), " and ",
                 detail::quote(options.cache.native()));
  }
  PassOptions in_folder = options;
  in_folder.cache = folder;
  return cached(dataset, in_folder);
}

}  // namespace hodcart
