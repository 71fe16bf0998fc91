#pragma once

#include <hodcart/detail/block_lists.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/row_access.hpp>

namespace hodcart::detail {

/// Its example `i` is the other's example `source_of(i)`, which is below `reach`.
template <class SourceOf>
class Selection final : public BuiltIn<DatasetWrapper> {
 public:
  Selection(std::shared_ptr<const Dataset> dataset, std::int64_t size, std::int64_t reach,
            std::string recipe, SourceOf source_of)
      : BuiltIn(std::move(dataset), Role::select),
        size_(size),
        reach_(reach),
        recipe_(std::move(recipe)),
        source_of_(std::move(source_of)) {}

  [[nodiscard]] std::int64_t size() const override {
    if (const std::int64_t left = inner().size(); left < reach_) {
      fail_changed("a subset or split needs ", reach_, " examples, but its dataset has shrunk to ",
                   left);
    }
    return size_;
  }
  void add_provenance(Provenance& provenance) const override {
    provenance.recipe.add(recipe_);
    inner().add_provenance(provenance);
  }
  void expect(std::int64_t index) const noexcept override {
    if (index >= 0 && index < size_) DatasetWrapper::expect(index);
  }
  [[nodiscard]] std::string fingerprint() const override {
    return inner().fingerprint().empty() ? recipe_
                                         : recipe_ + " of " + fingerprint_or_size(inner());
  }
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override {
    return blocks_.of(inner(), size(), source_of_);
  }

 private:
  void write(Row& row) const override {
    RowAccess::pass_on(row, {inner(), source_of_(row.index()), row.epoch()});
  }
  [[nodiscard]] std::int64_t inner_index(std::int64_t index) const noexcept override {
    return source_of_(index);
  }

  std::int64_t size_;
  std::int64_t reach_;
  std::string recipe_;
  SourceOf source_of_;
  RegroupedBlocks blocks_;
};

template <class SourceOf>
std::shared_ptr<Dataset> selection(std::shared_ptr<const Dataset> dataset, std::int64_t size,
                                   std::int64_t reach, std::string recipe, SourceOf source_of) {
  return std::make_shared<Selection<SourceOf>>(std::move(dataset), size, reach, std::move(recipe),
                                               std::move(source_of));
}

}  // namespace hodcart::detail
