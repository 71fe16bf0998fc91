#include "merges.hpp"

#include <algorithm>
#include <bit>
#include <queue>

namespace hodcart::detail::text {
namespace {

std::uint64_t pair_of(TokenId left, TokenId right) {
  return static_cast<std::uint64_t>(left) << id_bits | static_cast<std::uint64_t>(right);
}

}  // namespace

Merges::Merges(const std::vector<Pair>& pairs, const Vocabulary& vocabulary)
    : slots_(std::bit_ceil(pairs.size() * 2 + 2), vacant),
      shift_(64 - std::countr_zero(slots_.size())) {
  if (pairs.size() >= no_rank) fail_unsupported("there are more than ", no_rank - 1, " merges");
  results_.reserve(pairs.size());
  std::string joined;
  for (const auto& [left, right] : pairs) {
    const std::uint64_t pair =
        pair_of(vocabulary.at(left, "a merge"), vocabulary.at(right, "a merge"));
    slots_[slot_of(pair)] = pair << rank_bits | results_.size();
    results_.push_back(vocabulary.at(joined.assign(left).append(right), "a merge"));
  }
}

inline std::size_t Merges::slot_of(std::uint64_t pair) const {
  std::size_t slot = pair * 0x9E3779B97F4A7C15 >> shift_;
  while (slots_[slot] >> rank_bits != pair && slots_[slot] != vacant)
    slot = (slot + 1) & (slots_.size() - 1);
  return slot;
}

inline Merges::Rank Merges::rank_of(TokenId left, TokenId right) const {
  return slots_[slot_of(pair_of(left, right))] & no_rank;
}

void Merges::apply(std::vector<TokenId>& ids, std::size_t first) const {
  const std::span<TokenId> word = std::span(ids).subspan(first);
  if (word.size() < 2) return;
  ids.resize(first + (word.size() <= few ? apply_to_few(word) : apply_to_many(word)));
}

std::size_t Merges::apply_to_few(std::span<TokenId> ids) const {
  // A rank has its offset below it, so that the least number is the next merge.
  constexpr int offset_bits = 6;
  constexpr std::uint32_t none = no_rank << offset_bits;
  std::array<std::uint32_t, few> merges;  // NOLINT(*-member-init)
  const std::size_t size = ids.size();
  const auto note = [&](std::size_t left, std::size_t right) {
    merges[left] = rank_of(ids[left], ids[right]) << offset_bits | left;
  };
  for (std::size_t i = 0; i + 1 < size; ++i) note(i, i + 1);
  merges[size - 1] = none;
  std::uint64_t live = (std::uint64_t{1} << size) - 1;
  while (true) {
    std::uint32_t best = none;
    for (std::size_t i = 0; i < size; ++i) best = std::min(best, merges[i]);
    if (best == none) break;
    const std::size_t left = best % (1U << offset_bits);
    const std::uint64_t after = ~std::uint64_t{1} << left;
    const int right = std::countr_zero(live & after);
    ids[left] = results_[best >> offset_bits];
    live ^= std::uint64_t{1} << right;
    merges[left] = merges[right] = none;
    if ((live & after) != 0) note(left, std::countr_zero(live & after));
    if (left > 0) note(std::bit_width(live & (~after >> 1U)) - 1, left);
  }
  std::size_t count = 0;
  for (; live != 0; live &= live - 1) ids[count++] = ids[std::countr_zero(live)];
  return count;
}

std::size_t Merges::apply_to_many(std::span<TokenId> ids) const {
  if (ids.size() >= UINT32_MAX) fail_unsupported("a word has 2^32 characters or more");
  struct Link {
    std::uint32_t previous;
    std::uint32_t next;
    Rank rank;
  };
  const auto size = static_cast<std::uint32_t>(ids.size());
  std::vector<Link> links(size);
  std::priority_queue<std::uint64_t, std::vector<std::uint64_t>, std::greater<>> queue;
  const auto note = [&](std::uint32_t left) {
    Link& link = links[left];
    link.rank = link.next < size ? rank_of(ids[left], ids[link.next]) : no_rank;
    if (link.rank != no_rank) queue.push(std::uint64_t{link.rank} << 32U | left);
  };
  for (std::uint32_t i = 0; i < size; ++i) {
    links[i] = {i - 1, i + 1, no_rank};
    note(i);
  }
  while (!queue.empty()) {
    const auto rank = static_cast<Rank>(queue.top() >> 32U);
    const auto left = static_cast<std::uint32_t>(queue.top());
    queue.pop();
    Link& link = links[left];
    if (link.rank != rank) continue;
    ids[left] = results_[rank];
    links[link.next].rank = no_rank;
    link.next = links[link.next].next;
    if (link.next < size) links[link.next].previous = left;
    note(left);
    if (left > 0) note(link.previous);
  }
  std::size_t count = 0;
  for (std::uint32_t i = 0; i < size; i = links[i].next) ids[count++] = ids[i];
  return count;
}

}  // namespace hodcart::detail::text
