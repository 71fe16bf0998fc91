#pragma once

#include <deque>
#include <hodcart/detail/block_cache.hpp>
#include <hodcart/detail/fork_safe_mutex.hpp>
#include <map>

namespace hodcart::detail {

/// Documents that span many rows, from a dataset that can only give them whole. Each is read once
/// in an epoch, and kept as a block is until all its pieces have been taken. Any thread may use it.
class LongDocuments {
 public:
  /// What a document's content may depend on, besides its index.
  struct Occasion {
    bool operator==(const Occasion&) const = default;
    std::uint64_t seed;
    std::int64_t epoch;
    std::uint64_t loop;  // It is 0 if the documents are constant.
  };

  /// Call it once for each piece. `read` gives a block of that one document.
  BlockCache::Decoded get(const Occasion& occasion, std::int64_t document, BlockCache::Size size,
                          c10::function_ref<BlockCache::InMemory()> read);

 private:
  struct Document {
    std::shared_ptr<BlockCache> cache;
    std::int64_t pieces_left;
  };
  using Documents = std::map<std::int64_t, Document>;

  /// Null if it is not kept, unless `made` is given, which it then keeps.
  std::shared_ptr<BlockCache> take_piece(const Occasion& occasion, std::int64_t document,
                                         const Document* made);

  ForkSafeMutex mutex_;
  std::deque<std::pair<Occasion, Documents>> occasions_;  // The latest is last.
};

}  // namespace hodcart::detail
