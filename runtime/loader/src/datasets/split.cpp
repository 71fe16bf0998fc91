#include <boost/unordered/unordered_flat_map.hpp>
#include <cmath>
#include <hodcart/datasets.hpp>
#include <numeric>

#include "../permutation.hpp"
#include "selection.hpp"

namespace hodcart {
namespace detail {
namespace {

using Parts = std::vector<std::vector<std::int64_t>>;

/// Where each part ends.
std::vector<std::int64_t> part_ends(std::int64_t size, const std::vector<double>& fractions) {
  const double total = std::accumulate(fractions.begin(), fractions.end(), 0.0);
  if (!(std::abs(total - 1) < 1e-6) || std::ranges::min(fractions) < 0) {
    fail("the fractions of a split must not be negative and must add up to 1, but they are ",
         at::ArrayRef<double>(fractions));
  }
  if (size < 0) fail("cannot split ", size, " examples");
  std::vector<std::int64_t> ends;
  double so_far = 0;
  for (const double fraction : fractions) {
    so_far += fraction;
    ends.push_back(std::min<std::int64_t>(std::llround(so_far * static_cast<double>(size)), size));
  }
  ends.back() = size;
  return ends;
}

Permutation split_order(std::int64_t size, std::uint64_t seed) {
  return Permutation::tabulated(size, StreamKey().child(seed).child(size));
}

/// The examples that have each key, in the order of `examples`.
Parts by_key(const std::vector<std::int64_t>& examples, const std::vector<std::int64_t>& keys,
             const char* option) {
  if (keys.size() != examples.size()) {
    fail("there are ", keys.size(), ' ', option, ", but ", examples.size(), " examples");
  }
  Parts sets;
  boost::unordered_flat_map<std::int64_t, std::size_t> places;
  for (const std::int64_t example : examples) {
    const auto [found, is_new] = places.try_emplace(keys[example], sets.size());
    (is_new ? sets.emplace_back() : sets[found->second]).push_back(example);
  }
  return sets;
}

// A stratum's odd examples go to the parts that are furthest behind, one each.
std::vector<std::size_t> stratified(const Parts& strata, const std::vector<double>& fractions,
                                    std::int64_t size) {
  std::vector<std::size_t> part_of(size);
  std::vector<double> owed(fractions.size());
  std::vector<std::size_t> neediest(fractions.size());
  for (const std::vector<std::int64_t>& stratum : strata) {
    auto next = stratum.begin();
    neediest.clear();
    for (std::size_t part = 0; part < fractions.size(); ++part) {
      const double share = fractions[part] * static_cast<double>(stratum.size());
      const auto whole = std::min(static_cast<std::ptrdiff_t>(share), stratum.end() - next);
      for (std::ptrdiff_t i = 0; i < whole; ++i) part_of[*next++] = part;
      owed[part] += share - static_cast<double>(whole);
      if (share > static_cast<double>(whole)) neediest.push_back(part);
    }
    if (neediest.empty())
      neediest.push_back(std::ranges::max_element(fractions) - fractions.begin());
    std::ranges::stable_sort(neediest, std::greater(),
                             [&](std::size_t part) { return owed[part]; });
    for (std::size_t i = 0; next != stratum.end(); ++i) {
      owed[part_of[*next++] = neediest[i % neediest.size()]] -= 1;
    }
  }
  return part_of;
}

// The groups are laid end to end, and each goes to the part in which its middle lies. But no part
// with a fraction is left without one.
std::vector<std::size_t> grouped(const Parts& groups, const std::vector<double>& fractions,
                                 const std::vector<std::int64_t>& ends, std::uint64_t seed) {
  auto wanting = std::ranges::count_if(fractions, [](double fraction) { return fraction > 0; });
  if (std::ssize(groups) < wanting) {
    fail("cannot split ", groups.size(), " groups into ", wanting, " parts");
  }
  // They came in the order of their first examples, which favours large ones.
  const Permutation order = split_order(std::ssize(groups), seed);
  std::vector<std::size_t> part_of(ends.back());
  std::int64_t taken = 0;
  std::int64_t place = 0;
  for (std::size_t part = 0; part < fractions.size(); ++part) {
    if (fractions[part] == 0) continue;
    --wanting;
    for (const std::int64_t first = taken; taken < std::ssize(groups) - wanting; ++taken) {
      const std::vector<std::int64_t>& group = groups[order(taken)];
      if (wanting > 0 && taken > first && place + std::ssize(group) / 2 >= ends[part]) break;
      for (const std::int64_t example : group) part_of[example] = part;
      place += std::ssize(group);
    }
  }
  return part_of;
}

}  // namespace
}  // namespace detail

std::vector<std::shared_ptr<Dataset>> split(std::shared_ptr<const Dataset> dataset,
                                            const std::vector<double>& fractions,
                                            std::uint64_t seed) {
  detail::refuse_mix(detail::present(dataset), "split");
  const std::int64_t size = dataset->size();
  const std::vector<std::int64_t> ends = detail::part_ends(size, fractions);
  const detail::Permutation order = detail::split_order(size, seed);
  std::vector<std::shared_ptr<Dataset>> parts;
  std::int64_t start = 0;
  for (const std::int64_t end : ends) {
    parts.push_back(detail::selection(
        dataset, end - start, size,
        detail::concat("places ", start, " to ", end, " of a split of ", size, " with seed ", seed),
        [=](std::int64_t i) { return order(start + i); }));
    start = end;
  }
  return parts;
}

std::vector<std::vector<std::int64_t>> split_indices(std::int64_t size,
                                                     const std::vector<double>& fractions,
                                                     const SplitOptions& options) {
  using namespace detail;
  const std::vector<std::int64_t> ends = part_ends(size, fractions);
  if (!options.strata.empty() && !options.groups.empty()) {
    fail("a split keeps either strata or groups, not both");
  }
  std::vector<std::int64_t> examples(size);
  std::iota(examples.begin(), examples.end(), 0);
  split_order(size, options.seed).apply(examples);

  std::vector<std::size_t> part_of;
  if (!options.strata.empty()) {
    part_of = stratified(by_key(examples, options.strata, "strata"), fractions, size);
  } else if (!options.groups.empty()) {
    part_of = grouped(by_key(examples, options.groups, "groups"), fractions, ends, options.seed);
  }
  Parts parts(fractions.size());
  for (std::int64_t place = 0; place < size; ++place) {
    const std::size_t part = part_of.empty() ? std::ranges::upper_bound(ends, place) - ends.begin()
                                             : part_of[examples[place]];
    parts[part].push_back(examples[place]);
  }
  return parts;
}

}  // namespace hodcart
