#pragma once

#include <hodcart/detail/block_cache.hpp>
#include <numeric>

#include "loader/examples.hpp"

namespace testing {

/// Blocks that take `example_bytes` for each example, and count how they are decoded.
class Blocked final : public hodcart::Dataset {
 public:
  explicit Blocked(const Indices& sizes, std::optional<std::int64_t> cache_bytes = {},
                   std::int64_t example_bytes = 1)
      : decodes(sizes.size()) {
    std::vector<hodcart::detail::BlockCache::Size> parts;
    for (const std::int64_t size : sizes) parts.push_back({size, size * example_bytes});
    cache_ = std::make_shared<hodcart::detail::BlockCache>(
        "blocked", parts, cache_bytes, [this, sizes](std::size_t block) {
          ++decodes[block];
          if (while_decoding) while_decoding(block);
          return std::make_shared<const Decoded>(*this, sizes[block]);
        });
    blocks_ = hodcart::detail::blocks_in(cache_, parts);
  }

  std::int64_t size() const override { return blocks_->list.back().end; }
  std::vector<hodcart::Field> fields() const override { return {{"index", at::kLong, {}}}; }
  std::shared_ptr<const hodcart::Blocks> blocks() const override { return blocks_; }
  void fill(hodcart::Row& row) const override {
    const auto held = cache_->get(
        std::ranges::upper_bound(blocks_->list, row.index(), {}, &hodcart::Block::end)->number, 1);
    row.span<std::int64_t>(0)[0] = row.index();
  }

  std::int64_t total_decodes() const {
    return std::accumulate(decodes.begin(), decodes.end(), std::int64_t{0});
  }

  std::vector<std::atomic<int>> decodes;
  std::atomic<std::int64_t> live_bytes = 0;
  std::atomic<std::int64_t> peak_bytes = 0;
  std::function<void(std::size_t)> while_decoding;

 private:
  struct Decoded final : hodcart::detail::DecodedBlock {
    Decoded(Blocked& of, std::int64_t bytes) : owner(of), size(bytes) {
      owner.peak_bytes = std::max(owner.peak_bytes.load(), owner.live_bytes += size);
    }
    ~Decoded() override { owner.live_bytes -= size; }
    std::int64_t bytes() const override { return size; }
    Blocked& owner;
    std::int64_t size;
  };

  std::shared_ptr<hodcart::detail::BlockCache> cache_;
  std::shared_ptr<const hodcart::Blocks> blocks_;
};

}  // namespace testing
