#include <hodcart/detail/block_store.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/lengths.hpp>
#include <hodcart/detail/prefetch.hpp>

#include "../passes/pass.hpp"

namespace hodcart::detail {
namespace {

/// The blocks that a run of rows reads, so that each is asked for once.
class HeldBlocks {
 public:
  struct Held {
    std::size_t number = 0;
    std::int64_t rows = 0;  // With none, the entry is free.
    BlockCache::Decoded block{};
    const ExampleBlock* in_memory = nullptr;
  };

  Held& entry_for(std::size_t number) {
    std::size_t place = number % table_.size();
    while (table_[place].rows > 0 && table_[place].number != number) {
      place = (place + 1) % table_.size();
    }
    return table_[place];
  }
  [[nodiscard]] bool is_full() const { return used.size() == table_.size() / 2; }

  c10::SmallVector<Held*, 128> used;

 private:
  std::array<Held, 256> table_;
};

struct RowInBlock {
  const HeldBlocks::Held* held;
  std::int64_t row;
  std::int64_t batch_row;
};

/// A size that is known when it is compiled makes each copy one move, and not a call.
template <class Bytes>
void copy_field(std::span<const RowInBlock> rows, std::size_t field, Bytes bytes, char* out) {
  const auto source = [&](std::size_t i) {
    return rows[i].held->in_memory->columns[field].values.data() + rows[i].row * bytes;
  };
  for (std::size_t i = 0, asked = 0; i < rows.size(); ++i) {
    for (; asked < std::min(i + rows_prefetched_ahead, rows.size()); ++asked) {
      prefetch_run(source(asked), bytes);
    }
    std::memcpy(out + rows[i].batch_row * bytes, source(i), bytes);
  }
}

void copy_fields(std::span<const RowInBlock> rows, const Schema& schema, const Rows& out) {
  for (std::size_t field = 0; field < schema.size(); ++field) {
    const RowField& first = RowAccess::first_row(out, field);
    const auto bytes = static_cast<std::int64_t>(schema[field].unit_bytes);
    auto* into = static_cast<char*>(first.data);
    if (!first.is_wanted || bytes == 0) continue;
    if (bytes == 4) {
      copy_field(rows, field, std::integral_constant<std::int64_t, 4>(), into);
    } else if (bytes == 8) {
      copy_field(rows, field, std::integral_constant<std::int64_t, 8>(), into);
    } else {
      copy_field(rows, field, bytes, into);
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

// Of the pieces of one example, only the first counts as a read.
void BlockStore::write(Row& row, const Dataset& owner, std::optional<LengthRange> range) const {
  const auto [part, own] = locate(row.index());
  const BlockCache::Decoded block = get(part, !range || range->begin == 0 ? 1 : 0);
  if (const std::string* fault = block->faults.of(own)) {
    const std::string name = printable(owner.name_of(row.index()));
    fail_damaged(name, name.empty() ? "" : ": ", *fault);
  }
  if (!range) return block->write(own, row, std::nullopt);
  const std::int64_t* known = cache_ ? lengths_[part].load(std::memory_order_acquire) : nullptr;
  block->write(own, row, RowSlice{*range, known != nullptr ? known[own] : block->length(own)});
}

// Many rows are copied together, so that their cache misses overlap. No block is held while another
// is decoded, since the budget could then not free it.
bool BlockStore::write_rows(const Rows& rows) const {
  std::vector<RowInBlock> in_memory;
  in_memory.reserve(rows.size());
  for (std::size_t next = 0; next < rows.size();) {
    HeldBlocks blocks;
    in_memory.clear();
    for (; next < rows.size(); ++next) {
      const auto [part, row] = locate(rows.indices()[next]);
      HeldBlocks::Held& held = blocks.entry_for(part);
      if (held.rows == 0) {
        if (blocks.is_full()) break;
        if (cache_ && !blocks.used.empty() && !cache_->find(part)) break;
        held.number = part;
        held.block = get(part, 0);
        held.in_memory = dynamic_cast<const ExampleBlock*>(held.block.get());
        blocks.used.push_back(&held);
      }
      ++held.rows;
      if (held.block->faults.of(row) != nullptr) return false;
      const std::int64_t batch_row = RowAccess::batch_rows(rows)[next];
      if (held.in_memory != nullptr) {
        in_memory.push_back({&held, row, batch_row});
      } else {
        held.block->write(row, rows, batch_row);
      }
    }
    copy_fields(in_memory, *schema_, rows);
    if (!cache_) continue;
    for (const HeldBlocks::Held* held : blocks.used) cache_->count_reads(held->number, held->rows);
  }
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
