#include <hodcart/detail/block_pins.hpp>
#include <hodcart/detail/prefetch.hpp>

namespace hodcart::detail {
namespace {

constinit thread_local BlockPins* pins_of_thread = nullptr;

}  // namespace

BlockPins::BlockPins() : outer_(std::exchange(pins_of_thread, this)) {}

BlockPins::~BlockPins() {
  release();
  pins_of_thread = outer_;
}

BlockPins* BlockPins::current() { return pins_of_thread; }

BlockPins::Pin& BlockPins::add(const std::shared_ptr<BlockCache>& cache, std::size_t number,
                               BlockCache::Decoded block) {
  const auto* in_memory = dynamic_cast<const ExampleBlock*>(block.get());
  return pins_[{cache.get(), number}] = {cache, std::move(block), in_memory};
}

void BlockPins::release() noexcept {
  half_fetched_ = {};
  for (const auto& [key, pin] : pins_) {
    if (pin.reads > 0) pin.cache->count_reads(key.second, pin.reads);
  }
  pins_.clear();
}

void BlockPins::prefetch(const ExampleBlock& block, std::int64_t row) {
  for (std::size_t i = 0; i < block.columns.size(); ++i) {
    const CheckedField& field = (*block.schema)[i];
    if (field.extent == Extent::fixed) {
      const auto bytes = static_cast<std::int64_t>(field.unit_bytes);
      if (bytes > 0) prefetch_run(block.columns[i].fixed_row(row, bytes), bytes);
    } else {
      // A row starts where the one before it ends.
      const std::int64_t bytes = fixed_bytes_of(field);
      prefetch_run(block.columns[i].extents.data() + std::max<std::int64_t>(row - 1, 0) * bytes,
                   2 * bytes);
    }
  }
  const auto [earlier, earlier_row] = std::exchange(half_fetched_[oldest_], {&block, row});
  oldest_ = (oldest_ + 1) % half_fetched_.size();
  for (std::size_t i = 0; earlier != nullptr && i < earlier->columns.size(); ++i) {
    if ((*earlier->schema)[i].extent == Extent::fixed) continue;
    const std::string_view bytes = earlier->cell(i, earlier_row).first;
    if (!bytes.empty()) prefetch_run(bytes.data(), std::ssize(bytes));
  }
}

}  // namespace hodcart::detail
