#include <boost/unordered/unordered_flat_map.hpp>
#include <cmath>
#include <hodcart/datasets.hpp>
#include <hodcart/detail/hashing.hpp>
#include <hodcart/detail/schema.hpp>
#include <hodcart/maps.hpp>
#include <hodcart/passes.hpp>
#include <numeric>

#include <hodcart/detail/permutation.hpp>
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

// A file of tokens without separators is one example, so this happens to large datasets too.
void report_if_empty(std::size_t part, std::int64_t examples, const std::vector<double>& fractions,
                     std::int64_t size) {
  if (examples > 0 || fractions[part] == 0) return;
  log_line("part ", part, " of a split is empty, since its dataset has only ", size,
           size == 1 ? " example" : " examples", "; if they are long documents, pack them first");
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
  boost::unordered_flat_map<std::int64_t, std::size_t> ordinals;
  for (const std::int64_t example : examples) {
    const auto [found, is_new] = ordinals.try_emplace(keys[example], sets.size());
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
  std::int64_t ordinal = 0;
  for (std::size_t part = 0; part < fractions.size(); ++part) {
    if (fractions[part] == 0) continue;
    --wanting;
    for (const std::int64_t first = taken; taken < std::ssize(groups) - wanting; ++taken) {
      const std::vector<std::int64_t>& group = groups[order(taken)];
      if (wanting > 0 && taken > first && ordinal + std::ssize(group) / 2 >= ends[part]) break;
      for (const std::int64_t example : group) part_of[example] = part;
      ordinal += std::ssize(group);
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
    detail::report_if_empty(parts.size() - 1, end - start, fractions, size);
    start = end;
  }
  return parts;
}

// Which part a key is in can never change, or a validation set would leak into the next run's
// training. tests/dataset/passes_test.cpp pins it.
std::vector<std::shared_ptr<Dataset>> split_by(std::shared_ptr<const Dataset> dataset,
                                               const std::string& field,
                                               const std::vector<double>& fractions,
                                               std::uint64_t seed) {
  using namespace detail;
  constexpr int hash_bits = 53;
  refuse_mix(present(dataset), "split_by");
  const std::vector<std::int64_t> ends = part_ends(std::int64_t{1} << hash_bits, fractions);
  const Schema schema(dataset->fields());
  const CheckedField& key = schema[schema.index_of(field)];
  const bool is_text = key.is_text() && !key.is_text_list;
  const bool is_number = key.extent == Extent::fixed && key.unit_bytes == key.width &&
                         at::isIntegralType(key.dtype, /*includeBool=*/true);
  if (!is_text && !is_number) fail("split_by needs whole numbers or text, not ", describe(key));

  // A number counts as its digits, so that it does not matter how a file stores it.
  const auto write_part = [&](const Example& in, Row& out) {
    const std::string digits = is_text ? std::string()
                               : key.dtype == at::kUInt64
                                   ? std::to_string(in.span<std::uint64_t>(field)[0])
                                   : std::to_string(in.integer(field));
    const auto hash = static_cast<std::int64_t>(hash_of(is_text ? in.text(field) : digits, seed) >>
                                                (64 - hash_bits));
    out.span<std::int64_t>(0)[0] = std::ranges::upper_bound(ends, hash) - ends.begin();
  };
  const at::Tensor part_of = column(
      with_fields(select_fields(dataset, {field}), {{field, at::kLong, {}}}, write_part), field);
  Parts indices(fractions.size());
  const auto* first = part_of.const_data_ptr<std::int64_t>();
  for (std::int64_t i = 0; i < part_of.numel(); ++i) indices[first[i]].push_back(i);

  std::vector<std::shared_ptr<Dataset>> parts;
  for (std::vector<std::int64_t>& own : indices) {
    report_if_empty(parts.size(), std::ssize(own), fractions, part_of.numel());
    parts.push_back(subset(dataset, std::move(own)));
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
  for (std::int64_t ordinal = 0; ordinal < size; ++ordinal) {
    const std::size_t part = part_of.empty()
                                 ? std::ranges::upper_bound(ends, ordinal) - ends.begin()
                                 : part_of[examples[ordinal]];
    parts[part].push_back(examples[ordinal]);
  }
  return parts;
}

}  // namespace hodcart
