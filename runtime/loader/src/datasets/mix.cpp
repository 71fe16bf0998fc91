#include <hodcart/detail/block_cache.hpp>
#include <hodcart/detail/describe.hpp>

#include "../schema.hpp"
#include "../sequence.hpp"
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

class Mix final : public BuiltInDataset, EndlessOrder {
 public:
  Mix(const std::vector<MixSource>& sources, const MixOptions& options)
      : sources_(each_of(sources, &MixSource::dataset), "mix"),
        sizes_(each_of(sources, [](const MixSource& source) { return source.dataset->size(); })),
        order_(sizes_,
               each_of(sources,
                       [](const MixSource& source) { return checked_blocks(*source.dataset); }),
               each_of(sources, &MixSource::weight), options),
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

  [[nodiscard]] bool fill_rows(const Rows& rows) const override {
    if (!RowAccess::is_for(rows, *this)) return false;
    std::vector<Draw> draws(rows.size());
    for (std::size_t i = 0; i < draws.size(); ++i) {
      draws[i] = order_.at(place_of(rows.epoch(), rows.indices()[i]));
      if (tells_source_) {
        rows.uninitialized_span<std::int64_t>(i, fields_.size() - 1)[0] =
            static_cast<std::int64_t>(draws[i].source);
      }
    }
    return sources_.fill_rows(
        rows, draws,
        [this](const Draw& pass, std::span<std::int64_t> places) { order_.shuffle(pass, places); });
  }

  [[nodiscard]] bool is_constant() const override { return sources_.all(&Dataset::is_constant); }
  [[nodiscard]] std::string fingerprint() const override { return fingerprint_of(last_place); }
  [[nodiscard]] bool has_lengths() const override { return sources_.all(&Dataset::has_lengths); }
  [[nodiscard]] std::int64_t length(std::int64_t index, std::int64_t epoch) const override {
    check_index(index, size_);
    const Draw draw = locate(epoch, index);
    return sources_[draw.source].length(draw.index, draw.epoch);
  }
  [[nodiscard]] bool changes_with_epoch() const override { return true; }
  [[nodiscard]] const EndlessOrder* mix_order() const override { return this; }

 private:
  static constexpr std::int64_t last_place = std::int64_t{1} << 62;

  void write(Row& row) const override {
    const Draw draw = locate(row.epoch(), row.index());
    sources_.fill(row, draw);
    if (tells_source_) {
      row.span<std::int64_t>(fields_.size() - 1)[0] = static_cast<std::int64_t>(draw.source);
    }
  }

  [[nodiscard]] std::string fingerprint_before(std::int64_t epoch,
                                               std::int64_t place) const override {
    return fingerprint_of(place_of(epoch, place));
  }
  [[nodiscard]] bool changes_before(std::int64_t epoch, std::int64_t place) const override {
    return order_.changes_within(place_of(epoch, 0), place_of(epoch, place));
  }
  void visit_blocks(std::int64_t epoch, PlaceRange places, BlockVisitor visit) const override {
    order_.visit_blocks({place_of(epoch, places.begin), place_of(epoch, places.end), places.stride},
                        visit);
  }
  [[nodiscard]] std::string fingerprint_of(std::int64_t places) const {
    return concat("mix(", sources_.fingerprint(), ") in epochs of ", size_, ", ",
                  order_.describe(places));
  }

  [[nodiscard]] std::int64_t place_of(std::int64_t epoch, std::int64_t index) const {
    std::int64_t start = 0;
    if (epoch < 0 || __builtin_mul_overflow(epoch, size_, &start) || start > last_place - index) {
      fail("a mix has 2^62 examples, and epoch ", epoch, " lies outside them");
    }
    return start + index;
  }
  [[nodiscard]] Draw locate(std::int64_t epoch, std::int64_t index) const {
    Draw draw = order_.at(place_of(epoch, index));
    order_.shuffle(draw, {&draw.index, 1});
    return draw;
  }

  Sources sources_;
  std::vector<std::int64_t> sizes_;
  MixOrder order_;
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
