#include "parquet_levels.hpp"

#include <hodcart/detail/text.hpp>

namespace hodcart::detail {
namespace {

void flag_null(NullFlags& flags, std::int64_t element_index) {
  flags.resize(element_index);
  flags.push_back(1);
}

}  // namespace

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the window is written before it is read.
ParquetLevels::ParquetLevels(const ParquetLeaf& leaf)
    : leaf_(leaf),
      depth_(leaf.descriptor.max_repetition_level()),
      defined_(leaf.descriptor.max_definition_level()) {}

std::int32_t ParquetLevels::start_page(const parquet::DataPage& page) {
  left_in_page_ = page.num_values();
  if (left_in_page_ < 0) fail_damaged("it has a page of ", left_in_page_, " values");
  if (page.type() == parquet::PageType::DATA_PAGE_V2) {
    const auto& second = static_cast<const parquet::DataPageV2&>(page);
    const std::int32_t repeating = second.repetition_levels_byte_length();
    const std::int32_t defining = second.definition_levels_byte_length();
    if (repeating < 0 || defining < 0 || std::int64_t{repeating} + defining > page.size()) {
      fail_damaged("it has a page that is smaller than its levels");
    }
    if (depth_ > 0) repetition_decoder_.SetDataV2(repeating, depth_, left_in_page_, page.data());
    if (defined_ > 0) {
      definition_decoder_.SetDataV2(defining, defined_, left_in_page_, page.data() + repeating);
    }
    return repeating + defining;
  }
  const auto& first = static_cast<const parquet::DataPageV1&>(page);
  std::int32_t used = 0;
  if (depth_ > 0) {
    used += repetition_decoder_.SetData(first.repetition_level_encoding(), depth_, left_in_page_,
                                        page.data(), page.size());
  }
  if (defined_ > 0) {
    used += definition_decoder_.SetData(first.definition_level_encoding(), defined_, left_in_page_,
                                        page.data() + used, page.size() - used);
  }
  return used;
}

void ParquetLevels::refill() {
  next_ = 0;
  end_ = std::min(window, left_in_page_);
  left_in_page_ -= end_;
  const bool is_short =
      (depth_ > 0 && repetition_decoder_.Decode(end_, repetitions_.data()) != end_) ||
      (defined_ > 0 && definition_decoder_.Decode(end_, definitions_.data()) != end_);
  if (is_short) fail_damaged("it has a page with fewer levels than it said");
}

ParquetLevels::Step ParquetLevels::add_to(ColumnValues& out, std::int64_t rows) {
  Step all;
  while (!all.is_full && !is_page_done()) {
    if (next_ == end_) refill();
    const Step step = depth_ == 0 ? add_scalars(out, rows) : add_lists(out, rows);
    all = {all.stored + step.stored, step.is_full};
  }
  return all;
}

ParquetLevels::Step ParquetLevels::add_scalars(ColumnValues& out, std::int64_t rows) {
  const auto count = static_cast<int>(std::min<std::int64_t>(end_ - next_, rows - out.rows));
  const std::int16_t* levels = definitions_.data() + next_;
  const std::int16_t defined = defined_;
  std::int16_t nulls = 0;
  if (defined > 0) {
    for (int i = 0; i < count; ++i)
      nulls = static_cast<std::int16_t>(nulls + (levels[i] != defined));
  }
  if (nulls > 0) {
    out.is_null.resize(out.size + count);
    std::uint8_t* flags = out.is_null.data() + out.size;
    for (int i = 0; i < count; ++i) flags[i] = levels[i] != defined;
  }
  next_ += count;
  out.rows += count;
  out.size += count;
  return {count - nulls, out.rows == rows};
}

int ParquetLevels::end_of_plain_run() const {
  constexpr int stretch = 32;  // A loop of known length is vectorised.
  const auto difference = [&](int at) {
    return static_cast<std::int16_t>((repetitions_[at] ^ depth_) | (definitions_[at] ^ defined_));
  };
  int at = next_;
  for (; at + stretch <= end_; at += stretch) {
    std::int16_t any = 0;
    for (int i = 0; i < stretch; ++i) any = static_cast<std::int16_t>(any | difference(at + i));
    if (any != 0) break;
  }
  while (at < end_ && difference(at) == 0) ++at;
  return at;
}

ParquetLevels::Step ParquetLevels::add_lists(ColumnValues& out, std::int64_t rows) {
  Step step;
  while (next_ < end_) {
    const int repetition = repetitions_[next_];
    if (repetition == 0 && out.rows == rows) return {step.stored, true};
    if (repetition == 0) ++out.rows;
    if (add_level(out, repetition, definitions_[next_])) ++step.stored;
    ++next_;
    const int plain = end_of_plain_run() - next_;
    if (plain > 0 && out.lists.back().starts.empty()) fail_damaged("its levels make no lists");
    next_ += plain;
    out.size += plain;
    step.stored += plain;
  }
  return step;
}

bool ParquetLevels::add_level(ColumnValues& out, int repetition, int definition) const {
  const std::vector<std::int16_t>& filled = leaf_.filled_levels;
  if (repetition > 0 &&
      (out.lists[repetition - 1].starts.empty() || definition < filled[repetition - 1])) {
    fail_damaged("its levels make no lists");
  }
  for (int level = repetition; level < depth_; ++level) {
    auto& [starts, is_null] = out.lists[level];
    if (definition < filled[level] - 1) flag_null(is_null, std::ssize(starts));
    starts.push_back(level + 1 < depth_ ? std::ssize(out.lists[level + 1].starts) : out.size);
    if (definition < filled[level]) return false;
  }
  if (definition < defined_) flag_null(out.is_null, out.size);
  ++out.size;
  return definition == defined_;
}

void ParquetLevels::finish(ColumnValues& out) {
  for (std::size_t level = 0; level < out.lists.size(); ++level) {
    auto& [starts, is_null] = out.lists[level];
    if (!is_null.empty()) is_null.resize(starts.size());
    starts.push_back(level + 1 < out.lists.size() ? std::ssize(out.lists[level + 1].starts)
                                                  : out.size);
  }
  if (!out.is_null.empty()) out.is_null.resize(out.size);
}

}  // namespace hodcart::detail
