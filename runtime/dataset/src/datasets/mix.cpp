#include <hodcart/detail/block_lists.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/provenance.hpp>

#include <hodcart/detail/mixing.hpp>
#include <hodcart/detail/schema.hpp>
#include <hodcart/detail/sequence.hpp>
#include "mix_order.hpp"

namespace hodcart {
namespace detail {
namespace {

template <class Range, class Part>
auto each_of(const Range& range, Part part) {
  std::vector<std::decay_t<std::invoke_result_t<Part, decltype(range.front())>>> parts;
  parts.reserve(range.size());
  for (const auto& element : range) parts.push_back(std::invoke(part, element));
  return parts;
}

class Mix final : public BuiltIn<>, EndlessOrder {
 public:
  Mix(const std::vector<MixSource>& sources, const MixOptions& options)
      : sources_(each_of(sources, &MixSource::dataset), "mix"),
        sizes_(each_of(sources, [](const MixSource& source) { return source.dataset->size(); })),
        blocks_(each_of(sources,
                        [](const MixSource& source) { return checked_blocks(*source.dataset); })),
        weights_(each_of(sources, &MixSource::weight)),
        options_(options),
        own_order_(make_order({})),
        fields_(sources_.fields()),
        tells_source_(!options.source_field.empty()) {
    for (const std::int64_t size : sizes_) {
      if (size < 0 || __builtin_add_overflow(size_, size, &size_)) {
        fail("a mix cannot take a source whose size is ", size);
      }
    }
    size_ = options.size.value_or(size_);
    if (size_ < 1) fail("the size of a mix must be at least 1, but it is ", size_);
    if (tells_source_) fields_.push_back({options.source_field, at::kLong, {}});
    const Schema checked(fields_);
  }

  [[nodiscard]] std::int64_t size() const override {
    for (std::size_t i = 0; i < sizes_.size(); ++i) expect_size(sources_[i], sizes_[i], "mix");
    return size_;
  }
  [[nodiscard]] std::vector<Field> fields() const override { return fields_; }

  [[nodiscard]] bool write_rows(const Rows& rows) const override {
    const MixOrder& current = order();
    std::vector<Draw> draws(rows.size());
    for (std::size_t i = 0; i < draws.size(); ++i) {
      draws[i] = current.at(ordinal_of(rows.epoch(), rows.indices()[i]));
      if (tells_source_) {
        rows.uninitialized_span<std::int64_t>(i, fields_.size() - 1)[0] =
            static_cast<std::int64_t>(draws[i].source);
      }
    }
    return sources_.fill_rows(rows, draws, [&](const Draw& pass, std::span<std::int64_t> ordinals) {
      current.shuffle(pass, ordinals);
    });
  }

  [[nodiscard]] bool is_constant() const override { return sources_.all(&Dataset::is_constant); }
  // A position records the lanes only of the outermost mix. Those of any other must agree.
  [[nodiscard]] std::string fingerprint() const override {
    const Mixing* mixing = Mixing::current();
    if (mixing != nullptr && !mixing->choices.is_recorded) return fingerprint_of(last_ordinal);
    return concat(fingerprint_of(last_ordinal), ", lanes ", digest_of(lanes()));
  }
  void add_provenance(Provenance& provenance) const override {
    provenance.recipe.add(fingerprint());
    sources_.add_provenance(provenance);
  }
  [[nodiscard]] bool has_lengths() const override { return sources_.all(&Dataset::has_lengths); }
  [[nodiscard]] bool may_outgrow_lengths() const override {
    return sources_.any(&Dataset::may_outgrow_lengths);
  }
  [[nodiscard]] std::int64_t length(std::int64_t index, std::int64_t epoch) const override {
    check_index(index, size_);
    const Draw draw = locate(epoch, index);
    return sources_[draw.source].length(draw.index, draw.epoch);
  }
  void fetch_ahead(std::int64_t index, std::int64_t epoch, Fetching& fetching) const override {
    const Draw draw = locate(epoch, index);
    sources_[draw.source].fetch_ahead(draw.index, draw.epoch, fetching);
  }
  [[nodiscard]] bool changes_with_epoch() const override { return true; }
  [[nodiscard]] const EndlessOrder* mix_order() const override { return this; }

 private:
  static constexpr std::int64_t last_ordinal = std::int64_t{1} << 62;

  [[nodiscard]] std::shared_ptr<const MixOrder> make_order(const MixChoices& choices) const {
    std::vector<std::int64_t> lanes;
    if (choices.outermost == this && choices.resumed_lanes.size() == sizes_.size()) {
      lanes = choices.resumed_lanes;
    } else if (choices.lanes) {
      lanes.assign(sizes_.size(), *choices.lanes);
    } else {
      lanes = default_lanes(blocks_, sources_.fields());
    }
    return std::make_shared<const MixOrder>(sizes_, blocks_, std::move(lanes), weights_, options_,
                                            choices.seed);
  }
  [[nodiscard]] const MixOrder& order() const {
    const Mixing* mixing = Mixing::current();
    if (mixing == nullptr) return *own_order_;
    return mixing->order_of(RowAccess::id(*this), [&] { return make_order(mixing->choices); });
  }
  [[nodiscard]] const std::vector<std::int64_t>& lanes() const override { return order().lanes(); }

  void write(Row& row) const override {
    const Draw draw = locate(row.epoch(), row.index());
    sources_.fill(row, draw);
    if (tells_source_) {
      row.span<std::int64_t>(fields_.size() - 1)[0] = static_cast<std::int64_t>(draw.source);
    }
  }

  [[nodiscard]] std::string fingerprint_before(std::int64_t epoch,
                                               std::int64_t ordinal) const override {
    return fingerprint_of(ordinal_of(epoch, ordinal));
  }
  [[nodiscard]] bool changes_before(std::int64_t epoch, std::int64_t ordinal) const override {
    return own_order_->changes_within(ordinal_of(epoch, 0), ordinal_of(epoch, ordinal));
  }
  [[nodiscard]] BlockLists source_blocks() const override { return blocks_; }
  void visit_blocks(std::int64_t epoch, OrdinalRange ordinals,
                    const BlockVisitor& visitor) const override {
    order().visit_blocks(
        {ordinal_of(epoch, ordinals.begin), ordinal_of(epoch, ordinals.end), ordinals.stride},
        visitor);
  }
  [[nodiscard]] std::string fingerprint_of(std::int64_t ordinals) const {
    return concat("mix(", sources_.fingerprint(), ") in epochs of ", size_, ", ",
                  own_order_->describe(ordinals));
  }

  [[nodiscard]] std::int64_t ordinal_of(std::int64_t epoch, std::int64_t index) const {
    std::int64_t start = 0;
    if (epoch < 0 || __builtin_mul_overflow(epoch, size_, &start) || start > last_ordinal - index) {
      fail("a mix has 2^62 examples, and epoch ", epoch, " lies outside them");
    }
    return start + index;
  }
  [[nodiscard]] Draw locate(std::int64_t epoch, std::int64_t index) const {
    const MixOrder& current = order();
    Draw draw = current.at(ordinal_of(epoch, index));
    current.shuffle(draw, {&draw.index, 1});
    return draw;
  }

  Sources sources_;
  std::vector<std::int64_t> sizes_;
  std::vector<std::shared_ptr<const Blocks>> blocks_;
  std::vector<double> weights_;
  MixOptions options_;
  std::shared_ptr<const MixOrder> own_order_;  // It is used where no loader is.
  std::vector<Field> fields_;
  bool tells_source_;
  std::int64_t size_ = 0;
};

}  // namespace
}  // namespace detail

std::shared_ptr<Dataset> mix(const std::vector<MixSource>& sources, const MixOptions& options) {
  return std::make_shared<detail::Mix>(sources, options);
}

}  // namespace hodcart
