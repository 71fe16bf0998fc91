#pragma once

#include <cstring>
#include <span>

#include "splitters.hpp"

namespace hodcart::detail::text {

using Ids = std::vector<TokenId>;

/// The tokens of the short words that one thread met lately.
class WordCache {
 public:
  static constexpr std::size_t longest_word = Words::readable - 1;

  /// Appends the ids of each word. `compute` appends those of one that is not here. Callers that
  /// give one word different ids name different kinds.
  template <class Compute>
  void encode(const Pieces& words, bool kind, Ids& ids, Compute compute) {
    // The ids are gathered here, where a whole entry can be copied without a look at its count.
    constexpr std::size_t batch = 32;
    std::array<TokenId, batch * most_ids> gathered;  // NOLINT(*-member-init)
    std::array<Key, batch> keys;                     // NOLINT(*-member-init)
    for (std::size_t first = 0; first < words.size(); first += batch) {
      const std::size_t count = std::min(batch, words.size() - first);
      for (std::size_t i = 0; i < count; ++i) {
        keys[i] = key_of(words[first + i], kind);
        __builtin_prefetch(&set_of(keys[i]));
      }
      TokenId* end = gathered.data();
      for (std::size_t i = 0; i < count; ++i) {
        Set& set = set_of(keys[i]);
        const Entry& entry = set.entries[set.entries[1].key == keys[i] ? 1 : 0];
        if (entry.key == keys[i]) [[likely]] {
          std::memcpy(end, entry.ids.data(), sizeof(entry.ids));
          end[most_ids - 1] &= (1 << id_bits) - 1;
          end += entry.ids.back() >> id_bits;
          continue;
        }
        ids.insert(ids.end(), gathered.data(), std::exchange(end, gathered.data()));
        const std::size_t before = ids.size();
        compute(words[first + i]);
        if (words[first + i].size() <= longest_word && ids.size() - before <= most_ids)
          store(set, keys[i], std::span(ids).subspan(before));
      }
      ids.insert(ids.end(), gathered.data(), end);
    }
  }

 private:
  static constexpr std::size_t most_ids = 4;
  static constexpr int set_bits = 15;

  /// A word's bytes, and in the last byte its size and kind.
  struct Key {
    bool operator==(const Key& other) const {
      return ((low ^ other.low) | (high ^ other.high)) == 0;
    }
    std::uint64_t low;
    std::uint64_t high;
  };
  struct Entry {
    Key key;
    std::array<TokenId, most_ids> ids;  // The last has their count above its id.
  };
  struct alignas(64) Set {
    std::array<Entry, 2> entries;
  };

  static Key key_of(std::string_view word, bool kind) {
    static constexpr auto masks = [] {
      std::array<Key, Words::readable + 1> made{};
      for (std::size_t size = 1; size <= longest_word; ++size) {
        made[size] = made[size - 1];
        (size <= 8 ? made[size].low : made[size].high) |= std::uint64_t{0xFF} << (size - 1) % 8 * 8;
      }
      return made;
    }();
    const std::uint64_t size = std::min(word.size(), Words::readable);
    const std::uint64_t last_byte = size * 2 + (kind ? 1 : 0);
    Key key{};
    std::memcpy(&key, word.begin(), sizeof(key));
    return {key.low & masks[size].low, (key.high & masks[size].high) | last_byte << 56U};
  }

  Set& set_of(const Key& key) {
    const std::uint64_t mixed = (key.low + key.high * 0xC2B2AE3D27D4EB4F) * 0x9E3779B97F4A7C15;
    return sets_[mixed >> (64 - set_bits)];
  }

  static void store(Set& set, const Key& key, std::span<const TokenId> ids) {
    Entry entry{key, {}};
    std::ranges::copy(ids, entry.ids.begin());
    entry.ids.back() |= static_cast<TokenId>(ids.size()) << id_bits;
    set.entries[1] = std::exchange(set.entries[0], entry);
  }

  std::vector<Set> sets_ = std::vector<Set>(std::size_t{1} << set_bits);
};

}  // namespace hodcart::detail::text
