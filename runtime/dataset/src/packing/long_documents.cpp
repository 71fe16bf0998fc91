#include "long_documents.hpp"

namespace hodcart::detail {

std::shared_ptr<BlockCache> LongDocuments::take_piece(const Occasion& occasion,
                                                      std::int64_t document, const Document* made) {
  // Prefetching and a mix reach into the next epoch, and another loader may share the dataset.
  constexpr std::size_t most_occasions = 3;
  Documents outdated;  // Its caches go after the lock.
  const std::lock_guard lock(mutex_);
  auto own = std::ranges::find(occasions_, occasion, &std::pair<Occasion, Documents>::first);
  if (own == occasions_.end()) {
    if (occasions_.size() == most_occasions) {
      outdated.swap(occasions_.front().second);
      occasions_.pop_front();
    }
    own = occasions_.emplace(occasions_.end(), occasion, Documents());
  }
  Documents& documents = own->second;
  const auto kept =
      made == nullptr ? documents.find(document) : documents.try_emplace(document, *made).first;
  if (kept == documents.end()) return nullptr;
  std::shared_ptr<BlockCache> cache = kept->second.cache;
  --kept->second.pieces_left;
  if (kept->second.pieces_left == 0) documents.erase(kept);
  return cache;
}

BlockCache::Decoded LongDocuments::get(const Occasion& occasion, std::int64_t document,
                                       BlockCache::Size size,
                                       c10::function_ref<BlockCache::InMemory()> read) {
  std::shared_ptr<BlockCache> cache = take_piece(occasion, document, nullptr);
  if (!cache) {
    const Document made{
        std::make_shared<BlockCache>("packed", std::vector{size}, std::nullopt, nullptr),
        size.examples};
    cache = take_piece(occasion, document, &made);
  }
  return cache->get(0, 1, read);
}

}  // namespace hodcart::detail
