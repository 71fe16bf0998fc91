#include <hodcart/detail/bad_examples.hpp>
#include <hodcart/detail/block_cache.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/each_file.hpp>
#include <hodcart/detail/lengths.hpp>
#include <hodcart/detail/provenance.hpp>
#include <map>
#include <set>

#include "pass.hpp"

namespace hodcart::detail {
namespace {

constinit thread_local const WantingLengths* wanting_lengths = nullptr;

class Measured final : public BuiltIn<DatasetWrapper> {
 public:
  Measured(std::shared_ptr<const Dataset> dataset, at::Tensor lengths, std::string_view user)
      : BuiltIn(std::move(dataset), Role::select), lengths_(std::move(lengths)), user_(user) {}

  [[nodiscard]] std::int64_t size() const override {
    expect_size(inner(), lengths_.numel(), user_);
    return lengths_.numel();
  }
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override { return inner().blocks(); }
  [[nodiscard]] bool has_lengths() const override { return true; }
  [[nodiscard]] bool may_outgrow_lengths() const override { return true; }
  [[nodiscard]] std::int64_t length(std::int64_t index, std::int64_t /*epoch*/) const override {
    check_index(index, lengths_.numel());
    return lengths_.const_data_ptr<std::int64_t>()[index];
  }
  void add_provenance(Provenance& provenance) const override { inner().add_provenance(provenance); }

 private:
  void write(Row& row) const override {
    RowAccess::pass_on(row, {inner(), row.index(), row.epoch()});
  }
  // What a range of an example means rests on lengths that the inner dataset does not have.
  bool write_range(Row& /*row*/, LengthRange /*range*/) const override { return false; }

  at::Tensor lengths_;
  std::string user_;
};

}  // namespace

std::shared_ptr<const Dataset> measured(std::shared_ptr<const Dataset> dataset,
                                        std::string_view user, const std::string& field) {
  if (present(dataset).has_lengths()) return dataset;
  const std::string advice = "give it lengths with hodcart::with_lengths";
  const Schema schema(dataset->makes_batches() ? std::vector<Field>() : dataset->fields());
  if (schema.measured().empty())
    fail(user, " needs a field that varies in length, or else ", advice);
  if (dataset->changes_with_epoch()) {
    fail(user,
         " needs a mix whose sources all have lengths; give them some with hodcart::cached or "
         "hodcart::with_lengths");
  }
  std::vector<Route> routes(schema.size(), unwanted);
  for (const std::size_t each : schema.measured()) routes[each] = field.empty() ? aside : unwanted;
  if (!field.empty()) routes[schema.index_of(field)] = aside;

  const auto add_length = [&](ExampleReader& reader, std::int64_t index, ExampleBlock& out) {
    std::int64_t longest = 0;
    try {
      const Row& row = reader.read(index, routes);
      for (std::size_t i = 0; i < routes.size(); ++i) {
        if (routes[i] == aside)
          longest = std::max(longest, RowAccess::sizes(row, i)[schema[i].length_dim]);
      }
    } catch (...) {
      if (!is_fault_of_example(std::current_exception())) throw;
      longest = 1;  // It gets into a batch, and the loader reports it there.
    }
    out.append_number(longest);
    return true;
  };
  const PassWork work{.name = concat("measuring for ", user),
                      .dataset = *dataset,
                      .fields = {{"length", at::kLong, {}}},
                      .add = add_length,
                      .advice_against_random = advice};
  at::Tensor lengths = gathered(run_pass(work, {}));
  return std::make_shared<Measured>(std::move(dataset), std::move(lengths), user);
}

WantingLengths::WantingLengths(std::function<BlockLists()> blocks, bool is_scattered)
    : blocks_(std::move(blocks)),
      is_scattered_(is_scattered),
      outer_(std::exchange(wanting_lengths, this)) {}

WantingLengths::~WantingLengths() { wanting_lengths = outer_; }

void WantingLengths::measure_now() {
  const WantingLengths* request = std::exchange(wanting_lengths, nullptr);
  if (request == nullptr) return;
  const BlockLists lists = request->blocks_();
  bool keeps = request->is_scattered_;
  std::map<BlockCache*, std::set<std::size_t>> wanted;
  std::int64_t bytes = 0;
  for (const std::shared_ptr<const Blocks>& blocks : lists) {
    if (!blocks) continue;
    keeps = keeps || !blocks->examples.empty();
    for (const Block& block : blocks->list) {
      if (!block.cache || !block.cache->measure_block) continue;
      const bool is_new = wanted[block.cache.get()].insert(block.number).second;
      if (is_new) bytes += block.cache->estimated_bytes(block.number);
    }
  }

  std::vector<std::pair<BlockCache*, std::size_t>> each_block;
  std::optional<std::int64_t> disk_space;
  for (const auto& [cache, numbers] : wanted) {
    // Where the blocks cannot stay until they are read, the next start is spared this decoding.
    if (bytes > cache->limit() && keeps && !disk_space) disk_space = disk_cache_space();
    const bool would_be_lost = bytes - cache->limit() > disk_space.value_or(0);
    const bool is_worth_a_pass =
        cache->block_count() >= 16 && 2 * numbers.size() > cache->block_count();
    if (would_be_lost && is_worth_a_pass) cache->measure_all_and_store();
    for (const std::size_t number : numbers) each_block.emplace_back(cache, number);
  }
  for_each_file(each_block.size(), [&](std::size_t i) {
    try {
      each_block[i].first->measure_block(each_block[i].second, keeps);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::system) throw;
    }
  });
}

}  // namespace hodcart::detail
