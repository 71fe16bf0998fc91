#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <hodcart/detail/fork_safe_mutex.hpp>
#include <optional>

#include "../decode/opened_image.hpp"

namespace hodcart::detail {

/// Whole decoded images and masks. It never evicts: when every example is as likely as any other,
/// no policy hits more often. Any thread may use it.
class ImageCache {
 public:
  explicit ImageCache(std::int64_t budget) : is_on_(budget > 0), left_(budget) {}

  [[nodiscard]] std::optional<Header> header(std::uint64_t key) const {
    return find(headers_, key);
  }
  [[nodiscard]] std::optional<Pixels> pixels(std::uint64_t key, int shrink) const {
    return find(pixels_, std::pair(key, shrink));
  }
  [[nodiscard]] std::shared_ptr<const Mask> mask(std::uint64_t key) const {
    return find(masks_, key).value_or(nullptr);
  }

  [[nodiscard]] bool has_room(const Header& header, int shrink) const {
    const std::lock_guard lock(mutex_);
    return overhead + 3LL * shrunk(header.width, shrink) * shrunk(header.height, shrink) <= left_;
  }

  void add(std::uint64_t key, const Header& header, int shrink, const Pixels& whole) {
    const std::int64_t cost =
        overhead + static_cast<std::int64_t>(whole.stride) * (whole.rows.size() + 1);
    const std::lock_guard lock(mutex_);
    if (cost > left_ || !pixels_.try_emplace({key, shrink}, whole).second) return;
    headers_.try_emplace(key, header);
    left_ -= cost;
  }

  void add(std::uint64_t key, const std::shared_ptr<const Mask>& mask) {
    const auto cost =
        static_cast<std::int64_t>(overhead + mask->ids.capacity() * sizeof(mask->ids[0]));
    const std::lock_guard lock(mutex_);
    if (cost <= left_ && masks_.try_emplace(key, mask).second) left_ -= cost;
  }

 private:
  static constexpr std::int64_t overhead = 256;

  template <class Map, class Key>
  std::optional<typename Map::mapped_type> find(const Map& map, const Key& key) const {
    if (!is_on_) return std::nullopt;
    const std::lock_guard lock(mutex_);
    const auto found = map.find(key);
    return found == map.end() ? std::nullopt : std::optional(found->second);
  }

  const bool is_on_;
  mutable ForkSafeMutex mutex_;
  std::int64_t left_;  // Guarded by mutex_, as are the maps.
  boost::unordered_flat_map<std::uint64_t, Header> headers_;
  boost::unordered_flat_map<std::pair<std::uint64_t, int>, Pixels> pixels_;
  boost::unordered_flat_map<std::uint64_t, std::shared_ptr<const Mask>> masks_;
};

}  // namespace hodcart::detail
