#pragma once

#include <hodcart/detail/block_store.hpp>
#include <numeric>

#include "loader/examples.hpp"

namespace testing {

/// Blocks of the field "index", which count how they are decoded. They claim to take
/// `example_bytes` for each example, and do take 8.
class Blocked final : public hodcart::detail::BlockDataset<> {
 public:
  explicit Blocked(const Indices& sizes, std::optional<std::int64_t> cache_bytes = {},
                   std::int64_t example_bytes = 8)
      : decodes(sizes.size()) {
    std::vector<hodcart::detail::BlockStore::Part> parts;
    for (const std::int64_t size : sizes) parts.push_back({size, size * example_bytes});
    make_store(schema_, parts, "blocked", cache_bytes, [this, sizes](std::size_t block) {
      ++decodes[block];
      if (while_decoding) while_decoding(block);
      return decode(std::reduce(sizes.begin(), sizes.begin() + block), sizes[block]);
    });
  }

  void add_provenance(hodcart::detail::Provenance& /*provenance*/) const override {}
  std::int64_t total_decodes() const {
    return std::accumulate(decodes.begin(), decodes.end(), std::int64_t{0});
  }
  std::int64_t peak_bytes() const { return bytes_->peak; }
  /// Another source, whose bytes `peak_bytes` counts too.
  std::shared_ptr<Blocked> twin() const {
    auto other = std::make_shared<Blocked>(Indices(decodes.size(), size() / std::ssize(decodes)));
    other->bytes_ = bytes_;
    return other;
  }

  std::vector<std::atomic<int>> decodes;
  std::function<void(std::size_t)> while_decoding;

 private:
  struct Bytes {
    std::atomic<std::int64_t> live = 0;
    std::atomic<std::int64_t> peak = 0;
  };

  hodcart::detail::BlockCache::InMemory decode(std::int64_t first, std::int64_t size) const {
    auto block = std::make_unique<hodcart::detail::ExampleBlock>(schema_);
    for (std::int64_t i = 0; i < size; ++i) block->append_number(first + i);
    bytes_->peak = std::max(bytes_->peak.load(), bytes_->live += block->bytes());
    return {block.release(), [bytes = bytes_](const hodcart::detail::ExampleBlock* done) {
              bytes->live -= done->bytes();
              delete done;
            }};
  }

  std::shared_ptr<Bytes> bytes_ = std::make_shared<Bytes>();
  std::shared_ptr<const hodcart::detail::Schema> schema_ =
      std::make_shared<hodcart::detail::Schema>(
          std::vector<hodcart::Field>{{"index", at::kLong, {}}});
};

}  // namespace testing
