#pragma once

#include <span>

#include "vocabulary.hpp"

namespace hodcart::detail::text {

/// The merges of a BPE model.
class Merges {
 public:
  using Pair = std::pair<std::string_view, std::string_view>;

  /// The first has the lowest rank. Throws Error for a token that the vocabulary lacks.
  Merges(const std::vector<Pair>& pairs, const Vocabulary& vocabulary);

  /// Merges the ids from `first` on, in place: always the lowest rank, and of those the leftmost.
  void apply(std::vector<TokenId>& ids, std::size_t first) const;

 private:
  using Rank = std::uint32_t;
  static constexpr int rank_bits = 64 - 2 * id_bits;
  static constexpr Rank no_rank = (1U << rank_bits) - 1;
  static constexpr std::uint64_t vacant = ~std::uint64_t{0};
  static constexpr std::size_t few = 48;

  [[nodiscard]] std::size_t slot_of(std::uint64_t pair) const;
  [[nodiscard]] Rank rank_of(TokenId left, TokenId right) const;
  /// These give how many ids are left.
  [[nodiscard]] std::size_t apply_to_few(std::span<TokenId> ids) const;
  [[nodiscard]] std::size_t apply_to_many(std::span<TokenId> ids) const;

  std::vector<std::uint64_t> slots_;  // Two ids and their rank, probed in line.
  int shift_ = 0;
  std::vector<TokenId> results_;  // By rank.
};

}  // namespace hodcart::detail::text
