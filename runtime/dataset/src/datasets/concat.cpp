#include <hodcart/datasets.hpp>
#include <hodcart/detail/block_lists.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/mutex.hpp>
#include <hodcart/detail/provenance.hpp>

#include <list>
#include <numeric>

#include "sources.hpp"

namespace hodcart {
namespace detail {
namespace {

// A source without blocks has runs, as it would alone.
Blocks joined(const BlockLists& parts, const std::vector<std::int64_t>& starts) {
  constexpr std::int64_t run = default_block_size;
  Blocks all;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i]) {
      for (std::int64_t end = starts[i]; end < starts[i + 1];) {
        all.list.push_back({end = std::min(end + run, starts[i + 1])});
      }
      continue;
    }
    for (const Block& block : parts[i]->list) all.list.emplace_back(block).end += starts[i];
    if (parts[i]->examples.empty()) continue;
    if (all.examples.empty()) {
      all.examples.resize(starts.back());
      std::iota(all.examples.begin(), all.examples.end(), 0);
    }
    std::ranges::transform(parts[i]->examples, all.examples.begin() + starts[i],
                           [&](std::int64_t index) { return starts[i] + index; });
  }
  return all;
}

class Concatenation final : public BuiltIn<> {
 public:
  explicit Concatenation(std::vector<std::shared_ptr<const Dataset>> datasets)
      : sources_(std::move(datasets), "concat"), is_constant_(sources_.all(&Dataset::is_constant)) {
    measure();
  }

  // A source may have grown or shrunk since the last loop.
  [[nodiscard]] std::int64_t size() const override {
    const Starts& known = *starts_.load();
    for (std::size_t i = 0; i < sources_.count() && !is_constant_; ++i) {
      if (sources_[i].size() != known[i + 1] - known[i]) return measure();
    }
    return known.back();
  }
  [[nodiscard]] std::vector<Field> fields() const override { return sources_.fields(); }

  void fetch_ahead(std::int64_t index, std::int64_t epoch, Fetching& fetching) const override {
    const Draw draw = find(*starts_.load(), index, epoch);
    sources_[draw.source].fetch_ahead(draw.index, epoch, fetching);
  }
  void expect(std::int64_t index) const noexcept override {
    const Starts& starts = *starts_.load();
    if (index < 0 || index >= starts.back()) return;
    const Draw draw = find(starts, index, 0);
    sources_[draw.source].expect(draw.index);
  }
  [[nodiscard]] bool write_rows(const Rows& rows) const override {
    std::vector<Draw> draws(rows.size());
    for (std::size_t i = 0; i < draws.size(); ++i)
      draws[i] = locate(rows.indices()[i], rows.epoch());
    return sources_.fill_rows(rows, draws, [](const Draw&, std::span<std::int64_t>) {});
  }
  bool write_range(Row& row, LengthRange range) const override {
    return sources_.fill_range(row, locate(row.index(), row.epoch()), range);
  }
  void add_provenance(Provenance& provenance) const override {
    provenance.recipe.add("concat");
    sources_.add_provenance(provenance);
  }

  [[nodiscard]] bool is_constant() const override { return is_constant_; }
  [[nodiscard]] std::string fingerprint() const override {
    return "concat(" + sources_.fingerprint() + ')';
  }
  [[nodiscard]] std::string name_of(std::int64_t index) const override {
    const Draw draw = locate(index, 0);
    return sources_[draw.source].name_of(draw.index);
  }
  [[nodiscard]] bool has_lengths() const override { return sources_.all(&Dataset::has_lengths); }
  [[nodiscard]] bool may_outgrow_lengths() const override {
    return sources_.any(&Dataset::may_outgrow_lengths);
  }
  [[nodiscard]] std::int64_t length(std::int64_t index, std::int64_t epoch) const override {
    const Draw draw = locate(index, epoch);
    return sources_[draw.source].length(draw.index, epoch);
  }
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override {
    BlockLists parts(sources_.count());
    for (std::size_t i = 0; i < parts.size(); ++i) parts[i] = checked_blocks(sources_[i]);
    if (std::ranges::count(parts, nullptr) == std::ssize(parts)) return nullptr;
    static_cast<void>(size());
    const Starts* starts = starts_.load();
    const Lock lock(mutex_);
    if (parts != block_parts_ || starts != block_starts_) {
      blocks_ = std::make_shared<const Blocks>(joined(parts, *starts));
      block_parts_ = std::move(parts);
      block_starts_ = starts;
    }
    return blocks_;
  }
  [[nodiscard]] bool changes_with_epoch() const override {
    return sources_.any(&Dataset::changes_with_epoch);
  }

 private:
  using Starts = std::vector<std::int64_t>;  // Of each source, and then the size.

  void write(Row& row) const override { sources_.fill(row, locate(row.index(), row.epoch())); }

  static Draw find(const Starts& starts, std::int64_t index, std::int64_t epoch) {
    const std::size_t source = run_holding(starts, index);
    return {source, index - starts[source], epoch};
  }
  [[nodiscard]] Draw locate(std::int64_t index, std::int64_t epoch) const {
    const Starts& starts = *starts_.load();
    check_index(index, starts.back());
    return find(starts, index, epoch);
  }

  std::int64_t measure() const {  // NOLINT(modernize-use-nodiscard)
    Starts starts{0};
    for (std::size_t i = 0; i < sources_.count(); ++i) {
      const std::int64_t size = sources_[i].size();
      std::int64_t end = 0;
      if (size < 0 || __builtin_add_overflow(starts.back(), size, &end)) {
        fail("concat cannot add source ", i, ", whose size is ", size);
      }
      starts.push_back(end);
    }
    const Lock lock(mutex_);
    starts_.store(&all_starts_.emplace_back(std::move(starts)));
    return all_starts_.back().back();
  }

  Sources sources_;
  bool is_constant_;
  mutable std::atomic<const Starts*> starts_ = nullptr;
  mutable Mutex mutex_;
  mutable std::list<Starts> all_starts_ HODCART_GUARDED_BY(mutex_);  // A reader may hold any.
  mutable std::shared_ptr<const Blocks> blocks_ HODCART_GUARDED_BY(mutex_);  // Made from these:
  mutable BlockLists block_parts_ HODCART_GUARDED_BY(mutex_);
  mutable const Starts* block_starts_ HODCART_GUARDED_BY(mutex_) = nullptr;
};

}  // namespace
}  // namespace detail

std::shared_ptr<Dataset> concat(std::vector<std::shared_ptr<const Dataset>> datasets) {
  return std::make_shared<detail::Concatenation>(std::move(datasets));
}

}  // namespace hodcart
