#include <hodcart/detail/block_lists.hpp>
#include <hodcart/detail/describe.hpp>

namespace hodcart::detail {

std::shared_ptr<const Blocks> regrouped(const std::shared_ptr<const Blocks>& inner,
                                        std::int64_t size,
                                        c10::function_ref<std::int64_t(std::int64_t)> inner_index) {
  if (!inner || inner->list.empty()) return nullptr;
  const std::vector<Block>& list = inner->list;
  bool is_same = size == list.back().end;
  for (std::int64_t i = 0; is_same && i < size; ++i) is_same = inner_index(i) == i;
  if (is_same) return inner;

  std::vector<std::int64_t> ordinals(inner->examples.size());
  for (std::size_t i = 0; i < ordinals.size(); ++i) ordinals.at(inner->examples[i]) = i;
  std::vector<std::size_t> block_of(size);
  std::vector<std::int64_t> next(list.size());
  for (std::int64_t i = 0; i < size; ++i) {
    const std::int64_t index = inner_index(i);
    if (index < 0 || index >= list.back().end) return nullptr;
    const std::int64_t ordinal = ordinals.empty() ? index : ordinals[index];
    const std::size_t block =
        std::ranges::upper_bound(list, ordinal, {}, &Block::end) - list.begin();
    block_of[i] = block;
    ++next[block];
  }

  Blocks own;
  std::int64_t end = 0;
  for (std::size_t i = 0; i < list.size(); ++i) {
    const std::int64_t count = std::exchange(next[i], end);
    if (count > 0) own.list.push_back({end += count, list[i].cache, list[i].number});
  }
  if (!std::ranges::is_sorted(block_of)) {
    own.examples.resize(size);
    for (std::int64_t i = 0; i < size; ++i) own.examples[next[block_of[i]]++] = i;
  }
  return std::make_shared<const Blocks>(std::move(own));
}

std::shared_ptr<const Blocks> RegroupedBlocks::of(
    const Dataset& inner, std::int64_t size,
    c10::function_ref<std::int64_t(std::int64_t)> inner_index) const {
  std::shared_ptr<const Blocks> theirs = checked_blocks(inner);
  if (const std::lock_guard lock(mutex_); theirs == inner_) return own_;
  const std::shared_ptr<const Blocks> made = regrouped(theirs, size, inner_index);
  std::shared_ptr<const Blocks> own = made;
  const std::lock_guard lock(mutex_);  // The old ones go after it, since they may hold a cache.
  inner_.swap(theirs);
  own_.swap(own);
  return made;
}

std::shared_ptr<const Blocks> checked_blocks(const Dataset& dataset) {
  std::shared_ptr<const Blocks> blocks = dataset.blocks();
  if (!blocks) return blocks;
  const std::int64_t size = dataset.size();
  const std::vector<Block>& list = blocks->list;
  const bool ends_fit = list.empty() ? size == 0
                                     : list.front().end >= 0 && list.back().end == size &&
                                           std::ranges::is_sorted(list, {}, &Block::end);
  if (!ends_fit) fail("the ends of a dataset's blocks must rise to its size, ", size);
  // The library's own are right, and may be too many to read before every batch.
  if (blocks->examples.empty() || (!list.empty() && list.front().cache)) return blocks;
  std::vector<bool> is_seen(size);
  const auto is_new = [&](std::int64_t index) {
    if (index < 0 || index >= size || is_seen[index]) return false;
    is_seen[index] = true;
    return true;
  };
  if (std::ssize(blocks->examples) != size || !std::ranges::all_of(blocks->examples, is_new)) {
    fail("a dataset's blocks must list each of its ", size, " examples once");
  }
  return blocks;
}

}  // namespace hodcart::detail
