#include <boost/unordered/unordered_flat_map.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/sampler.hpp>
#include <map>

namespace hodcart {
namespace detail {
namespace {

/// `count` numbers below `size`, none again before all have come. It is a shuffle that stores only
/// the places that it has changed.
std::vector<std::int64_t> choose(std::int64_t count, std::int64_t size, Random& random) {
  std::vector<std::int64_t> chosen;
  boost::unordered_flat_map<std::int64_t, std::int64_t> moved;
  const auto at = [&](std::int64_t place) { return moved.try_emplace(place, place).first->second; };
  for (std::int64_t i = 0; i < count; ++i) {
    if (i % size == 0) moved.clear();
    const std::int64_t place = random.integer(i % size, size);
    chosen.push_back(at(place));
    const std::int64_t displaced = at(i % size);
    moved[place] = displaced;
  }
  return chosen;
}

}  // namespace
}  // namespace detail

Sampler class_sampler(const std::vector<std::int64_t>& labels, const ClassSamplerOptions& options) {
  constexpr std::int64_t most_examples = 1 << 24;
  std::map<std::int64_t, std::vector<std::int64_t>> by_label;
  for (std::int64_t i = 0; i < std::ssize(labels); ++i) by_label[labels[i]].push_back(i);
  if (options.classes < 1 || options.classes > std::ssize(by_label)) {
    detail::fail("a batch cannot have ", options.classes, " classes: the labels have ",
                 by_label.size());
  }
  if (options.examples < 1 || options.examples > most_examples) {
    detail::fail("a batch has 1 to ", most_examples, " examples of a class, not ",
                 options.examples);
  }
  const auto members = std::make_shared<std::vector<std::vector<std::int64_t>>>();
  for (auto& [label, examples] : by_label) members->push_back(std::move(examples));

  const auto draw = [members, options](std::int64_t /*epoch*/, std::int64_t /*batch*/,
                                       Random& random) {
    std::vector<std::int64_t> indices;
    for (const std::int64_t chosen :
         detail::choose(options.classes, std::ssize(*members), random)) {
      const std::vector<std::int64_t>& examples = (*members)[chosen];
      for (const std::int64_t i : detail::choose(options.examples, std::ssize(examples), random)) {
        indices.push_back(examples[i]);
      }
    }
    return indices;
  };
  const std::int64_t rows = options.classes * options.examples;
  return {options.batches.value_or((std::ssize(labels) + rows - 1) / rows), draw,
          detail::concat(options.classes, " classes by ", options.examples, " of labels ",
                         detail::digest_of(labels))};
}

}  // namespace hodcart
