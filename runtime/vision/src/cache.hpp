#pragma once

#include <atomic>
#include <boost/unordered/unordered_flat_map.hpp>
#include <hodcart/detail/fork_safe_mutex.hpp>
#include <optional>

#include "picture.hpp"

namespace hodcart::detail {

/// Whole decoded pictures, by example. It never evicts: when every example is as likely as any
/// other, no policy hits more often. Any thread may use it.
class PictureCache {
 public:
  PictureCache(std::int64_t budget, std::size_t examples) : digests_(examples), left_(budget) {}

  /// A hash of the example's file when it last decoded without damage, or 0. It costs no budget.
  [[nodiscard]] std::atomic<std::size_t>& digest(std::int64_t index) { return digests_[index]; }

  [[nodiscard]] std::optional<Header> header(std::int64_t index) const {
    return find(headers_, index);
  }
  [[nodiscard]] std::optional<Pixels> pixels(std::int64_t index, int shrink) const {
    return find(pixels_, std::pair(index, shrink));
  }

  [[nodiscard]] bool has_room(const Header& header, int shrink) const {
    const std::lock_guard lock(mutex_);
    return overhead + 3LL * shrunk(header.width, shrink) * shrunk(header.height, shrink) <= left_;
  }

  void add(std::int64_t index, const Header& header, int shrink, const Pixels& whole) {
    const std::int64_t cost =
        overhead + static_cast<std::int64_t>(whole.stride) * (whole.rows.size() + 1);
    const std::lock_guard lock(mutex_);
    if (cost > left_ || !pixels_.try_emplace({index, shrink}, whole).second) return;
    headers_.try_emplace(index, header);
    left_ -= cost;
  }

 private:
  static constexpr std::int64_t overhead = 256;

  template <class Map, class Key>
  std::optional<typename Map::mapped_type> find(const Map& map, const Key& key) const {
    const std::lock_guard lock(mutex_);
    const auto found = map.find(key);
    return found == map.end() ? std::nullopt : std::optional(found->second);
  }

  std::vector<std::atomic<std::size_t>> digests_;
  mutable ForkSafeMutex mutex_;
  std::int64_t left_;  // Guarded by mutex_, as are the maps.
  boost::unordered_flat_map<std::int64_t, Header> headers_;
  boost::unordered_flat_map<std::pair<std::int64_t, int>, Pixels> pixels_;
};

}  // namespace hodcart::detail
