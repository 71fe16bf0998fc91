#include <hodcart/detail/block_store.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/lengths.hpp>
#include <hodcart/detail/prefetch.hpp>
#include <hodcart/detail/remote.hpp>

#include "../passes/pass.hpp"

namespace hodcart::detail {
namespace {

struct RowInBlock {
  const ExampleBlock::Column* columns;
  std::int64_t row;
  std::int64_t batch_row;
};

/// A size that is known when it is compiled makes each copy one move, and not a call.
template <class Bytes>
void copy_field(std::span<const RowInBlock> rows, std::size_t field, Bytes bytes, char* out) {
  const auto source = [&](std::size_t i) {
    return rows[i].columns[field].fixed_row(rows[i].row, bytes);
  };
  for (std::size_t i = 0; i < std::min(rows_prefetched_ahead, rows.size()); ++i)
    prefetch_run(source(i), bytes);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (i + rows_prefetched_ahead < rows.size())
      prefetch_run(source(i + rows_prefetched_ahead), bytes);
    std::memcpy(out + rows[i].batch_row * bytes, source(i), bytes);
  }
}

/// Copies the fields from `first` on that are adjacent, a row at a time. Returns their count.
template <class Bytes>
std::size_t copy_record(std::span<const RowInBlock> rows, std::size_t first, Bytes bytes,
                        const Schema& schema, const Rows& out) {
  const ExampleBlock::Column* columns = rows.front().columns;
  c10::SmallVector<char*, 64> slots;
  for (std::size_t field = first; field < schema.size(); ++field) {
    const RowField& slot = RowAccess::first_row(out, field);
    const bool is_next =
        columns[field].stride == columns[first].stride && schema[field].unit_bytes == bytes &&
        columns[field].values.data() == columns[first].values.data() + slots.size() * bytes;
    if (!slot.is_wanted || !is_next || std::cmp_equal(slots.size() * bytes, columns[first].stride))
      break;
    slots.push_back(static_cast<char*>(slot.data));
  }
  const auto source = [&](std::size_t i) {
    return rows[i].columns[first].fixed_row(rows[i].row, bytes);
  };
  // Batches' fields often lie a power of two apart, so only a few are written at a time.
  constexpr std::size_t together = 16;
  for (std::size_t begin = 0; begin < rows.size(); begin += together) {
    const std::size_t count = std::min(together, rows.size() - begin);
    std::array<const char*, together> sources{};
    for (std::size_t i = 0; i < count; ++i) sources[i] = source(begin + i);
    for (std::size_t i = begin + count; i < std::min(begin + 2 * together, rows.size()); ++i) {
      prefetch_run(source(i), slots.size() * bytes);
    }
    for (std::size_t field = 0; field < slots.size(); ++field) {
      char* const into = slots[field];
      for (std::size_t i = 0; i < count; ++i) {
        std::memcpy(into + rows[begin + i].batch_row * bytes, sources[i] + field * bytes, bytes);
      }
    }
  }
  return slots.size();
}

void copy_fields(std::span<const RowInBlock> rows, const Schema& schema, const Rows& out) {
  for (std::size_t field = 0; field < schema.size() && !rows.empty(); ++field) {
    const RowField& first = RowAccess::first_row(out, field);
    const std::size_t bytes = schema[field].unit_bytes;
    if (!first.is_wanted || bytes == 0) continue;
    const auto copy = [&](auto size) {
      if (rows.front().columns[field].stride == 0) {
        copy_field(rows, field, size, static_cast<char*>(first.data));
      } else {
        field += copy_record(rows, field, size, schema, out) - 1;
      }
    };
    if (bytes == 4) {
      copy(std::integral_constant<std::size_t, 4>());
    } else if (bytes == 8) {
      copy(std::integral_constant<std::size_t, 8>());
    } else {
      copy(bytes);
    }
  }
}

}  // namespace

BlockStore::BlockStore(std::shared_ptr<const Schema> schema, std::vector<Part> parts,
                       std::string source, std::optional<std::int64_t> cache_bytes, Decode decode)
    : schema_(std::move(schema)), parts_(std::move(parts)), lengths_(parts_.size()) {
  BlockCache::update_shared_budget();
  std::vector<BlockCache::Size> sizes;
  for (const Part& part : parts_) {
    starts_.push_back(starts_.back() + part.examples);
    sizes.push_back({part.examples, part.bytes});
  }
  cache_ = std::make_shared<BlockCache>(std::move(source), sizes, cache_bytes, std::move(decode));
  Blocks blocks;
  for (std::size_t i = 0; i < parts_.size(); ++i)
    blocks.list.push_back({starts_[i + 1], cache_, i});
  blocks_ = std::make_shared<const Blocks>(std::move(blocks));
}

BlockStore::BlockStore(std::shared_ptr<const Schema> schema,
                       std::vector<BlockCache::InMemory> mapped)
    : schema_(std::move(schema)), mapped_(std::move(mapped)) {
  for (const BlockCache::InMemory& block : mapped_) starts_.push_back(starts_.back() + block->rows);
}

BlockStore::~BlockStore() {
  for (const auto& lengths : lengths_) delete[] lengths.load();
}

std::pair<std::size_t, std::int64_t> BlockStore::locate(std::int64_t index) const {
  check_index(index, size());
  const std::size_t part = run_holding(starts_, index);
  return {part, index - starts_[part]};
}

// A mapped block outlives every reader, so its pointer owns nothing, and costs no shared count.
BlockCache::Decoded BlockStore::get(std::size_t part, std::int64_t examples) const {
  if (!cache_) return {BlockCache::Decoded(), mapped_[part].get()};
  if (parts_[part].file) parts_[part].file->check();
  return cache_->get(part, examples);
}

void BlockStore::adopt(std::size_t part, const BlockCache::InMemory& block) const {
  static_cast<void>(cache_->get(part, 0, [&] { return block; }));
}

bool BlockStore::can_write_ranges() const {
  const auto varies_first = [&](std::size_t field) { return (*schema_)[field].length_dim == 0; };
  return std::ranges::all_of(schema_->measured(), varies_first);
}

BlockPins::Pin* BlockStore::pin_if_ready(BlockPins& pins, std::size_t part) const {
  if (BlockPins::Pin* held = pins.find(cache_.get(), part)) return held;
  BlockCache::Decoded block = pins.is_full() ? nullptr : cache_->find(part);
  if (!block) return nullptr;
  if (parts_[part].file) parts_[part].file->check();
  return &pins.add(cache_, part, std::move(block));
}

BlockPins::Pin& BlockStore::pin_alone(BlockPins& pins, std::size_t part) const {
  pins.release();
  return pins.add(cache_, part, get(part, 0));
}

std::optional<std::size_t> BlockStore::part_to_fetch(std::int64_t index, Fetching& fetching) const {
  const std::size_t part = locate(index).first;
  const std::optional<File>& file = parts_[part].file;
  if (!file || !file->remote()) return std::nullopt;
  fetching.is_remote = true;
  if (!fetching.is_first_time(this, part) || cache_->find(part)) return std::nullopt;
  return part;
}

void BlockStore::expect(std::int64_t index) const noexcept try {
  BlockPins* pins = BlockPins::current();
  if (pins == nullptr || !cache_) return;
  const auto [part, row] = locate(index);
  const BlockPins::Pin* pin = pin_if_ready(*pins, part);
  if (pin != nullptr && pin->in_memory != nullptr) pins->prefetch(*pin->in_memory, row);
} catch (...) {  // NOLINT(bugprone-empty-catch): reading the row meets it again.
}

// Of the pieces of one example, only the first counts as a read.
void BlockStore::write(Row& row, const Dataset& owner, std::optional<LengthRange> range) const {
  const auto [part, own] = locate(row.index());
  const std::int64_t reads = !range || range->begin == 0 ? 1 : 0;
  BlockCache::Decoded held;
  const DecodedBlock* block = nullptr;
  if (BlockPins* pins = cache_ ? BlockPins::current() : nullptr) {
    BlockPins::Pin* ready = pin_if_ready(*pins, part);
    BlockPins::Pin& pin = ready != nullptr ? *ready : pin_alone(*pins, part);
    pin.reads += reads;
    block = pin.block.get();
  } else {
    held = get(part, reads);
    block = held.get();
  }
  if (const std::string* fault = block->faults.of(own)) {
    const std::string name = printable(owner.name_of(row.index()));
    fail_damaged(name, name.empty() ? "" : ": ", *fault);
  }
  if (!range) return block->write(own, row, std::nullopt);
  const std::int64_t* known = cache_ ? lengths_[part].load(std::memory_order_acquire) : nullptr;
  block->write(own, row, RowSlice{*range, known != nullptr ? known[own] : block->length(own)});
}

// Many rows are copied together, so that their cache misses overlap.
bool BlockStore::write_rows(const Rows& rows) const {
  std::optional<BlockPins> own_pins;
  BlockPins& pins = BlockPins::current() != nullptr ? *BlockPins::current() : own_pins.emplace();
  std::vector<RowInBlock> in_memory;
  in_memory.reserve(rows.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const auto [part, row] = locate(rows.indices()[i]);
    const std::int64_t batch_row = RowAccess::batch_rows(rows)[i];
    if (!cache_) {
      in_memory.push_back({mapped_[part]->columns.data(), row, batch_row});
      continue;
    }
    BlockPins::Pin* pin = pin_if_ready(pins, part);
    if (pin == nullptr) {
      copy_fields(in_memory, *schema_, rows);
      in_memory.clear();
      pin = &pin_alone(pins, part);
    }
    if (pin->block->faults.of(row) != nullptr) return false;
    ++pin->reads;
    if (pin->in_memory != nullptr) {
      in_memory.push_back({pin->in_memory->columns.data(), row, batch_row});
    } else {
      pin->block->write(row, rows, batch_row);
    }
  }
  copy_fields(in_memory, *schema_, rows);
  return true;
}

std::int64_t BlockStore::length(std::int64_t index) const {
  const auto [part, row] = locate(index);
  if (!cache_) return mapped_[part]->length(row);
  if (lengths_[part].load(std::memory_order_acquire) == nullptr) {
    WantingLengths::measure_now();
    measure(part, /*keeps=*/true);
  }
  return lengths_[part].load(std::memory_order_acquire)[row];
}

void BlockStore::measure(std::size_t part, bool keeps) const {
  if (lengths_[part].load(std::memory_order_acquire) != nullptr) return;
  const BlockCache::Decoded block = get(part, keeps ? 0 : rows_of(part));
  auto lengths = std::make_unique_for_overwrite<std::int64_t[]>(block->rows);
  for (std::int64_t row = 0; row < block->rows; ++row) lengths[row] = block->length(row);
  keep_lengths(part, std::move(lengths));
}

void BlockStore::keep_lengths(std::size_t part, std::unique_ptr<std::int64_t[]> lengths) const {
  const std::int64_t* none = nullptr;
  if (lengths_[part].compare_exchange_strong(none, lengths.get())) {
    [[maybe_unused]] const std::int64_t* now_in_table = lengths.release();
  }
}

void BlockStore::measure_and_store(const Dataset& owner) const {
  const auto is_known = [](const auto& lengths) { return lengths.load() != nullptr; };
  if (std::ranges::all_of(lengths_, is_known)) return;
  const auto add_length = [&](ExampleReader& /*reader*/, std::int64_t index, ExampleBlock& out) {
    const auto [part, row] = locate(index);
    measure(part, /*keeps=*/false);
    out.append_number(lengths_[part].load()[row]);
    return true;
  };
  const std::optional<PassResult> result =
      run_pass_if_reusable({.name = "lengths",
                            .dataset = owner,
                            .fields = {{"length", at::kLong, {}}},
                            .add = add_length});
  if (!result) return;
  const at::Tensor all = gathered(*result);
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    auto lengths = std::make_unique_for_overwrite<std::int64_t[]>(rows_of(part));
    std::copy_n(all.const_data_ptr<std::int64_t>() + starts_[part], rows_of(part), lengths.get());
    keep_lengths(part, std::move(lengths));
  }
}

void BlockStore::offer_lengths(const Dataset& owner) const {
  if (!cache_ || schema_->measured().empty()) return;
  cache_->measure_block = [this](std::size_t part, bool keeps) { measure(part, keeps); };
  cache_->measure_all_and_store = [this, &owner] { measure_and_store(owner); };
}

}  // namespace hodcart::detail
