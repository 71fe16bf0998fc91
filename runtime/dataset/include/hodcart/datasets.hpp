#pragma once

// Datasets from what a program already has, and from each other. Each function throws Error for a
// bad argument.

#include <functional>
#include <hodcart/dataset.hpp>

namespace hodcart {

/// `fill` is called as `Dataset::fill` is.
[[nodiscard]] std::shared_ptr<Dataset> make_dataset(std::int64_t size, std::vector<Field> fields,
                                                    std::function<void(Row&)> fill);

/// A field for each named CPU tensor, whose first dimension counts the examples. The tensors are
/// shared, not copied, so those of a mapped file are read only as they are needed.
[[nodiscard]] std::shared_ptr<Dataset> tensor_dataset(const Dict& tensors);

/// One example, as a tensor for each field. Its random numbers are those of seed 0.
[[nodiscard]] Dict example(const Dataset& dataset, std::int64_t index, std::int64_t epoch = 0);

/// Its example i is `dataset`'s example `indices[i]`.
[[nodiscard]] std::shared_ptr<Dataset> subset(std::shared_ptr<const Dataset> dataset,
                                              std::vector<std::int64_t> indices);

/// Disjoint random parts that hold every example once. The fractions add up to 1.
[[nodiscard]] std::vector<std::shared_ptr<Dataset>> split(std::shared_ptr<const Dataset> dataset,
                                                          const std::vector<double>& fractions,
                                                          std::uint64_t seed = 0);

/// Parts that are chosen by a hash of each example's `field`, which holds a whole number or text.
/// Examples with equal keys stay together, and adding examples moves none of the others.
[[nodiscard]] std::vector<std::shared_ptr<Dataset>> split_by(std::shared_ptr<const Dataset> dataset,
                                                             const std::string& field,
                                                             const std::vector<double>& fractions,
                                                             std::uint64_t seed = 0);

struct SplitOptions {
  std::uint64_t seed = 0;
  /// A number for each example, such as its label. Every part gets its share of each.
  std::vector<std::int64_t> strata{};
  /// A number for each example, such as its patient. Those with the same one stay together.
  std::vector<std::int64_t> groups{};
};

/// The parts of a split, for `subset`. With only a seed they are those of `split`.
[[nodiscard]] std::vector<std::vector<std::int64_t>> split_indices(
    std::int64_t size, const std::vector<double>& fractions, const SplitOptions& options = {});

/// The examples of each dataset, one after another. All have the same fields, in any order, and the
/// same classes.
[[nodiscard]] std::shared_ptr<Dataset> concat(std::vector<std::shared_ptr<const Dataset>> datasets);
template <std::derived_from<Dataset> Derived>
[[nodiscard]] std::shared_ptr<Dataset> concat(const std::vector<std::shared_ptr<Derived>>& parts) {
  return concat(std::vector<std::shared_ptr<const Dataset>>(parts.begin(), parts.end()));
}

struct MixSource {
  std::shared_ptr<const Dataset> dataset{};
  /// Its share of the examples, relative to the others'.
  double weight = 1;
};

struct MixChange {
  /// The first example under these weights, counted across epochs.
  std::int64_t from = 0;
  std::vector<double> weights{};
};

struct MixOptions {
  /// The examples in an epoch. By default, as many as the sources have together.
  std::optional<std::int64_t> size{};
  std::uint64_t seed = 0;
  /// In the order of their `from`.
  std::vector<MixChange> changes{};
  /// The name of one more field, which holds the number of each example's source.
  std::string source_field{};
};

/// One endless shuffled sequence, of which each epoch is the next `size` examples. A source gives
/// each of its examples once before it repeats any. All have the same fields, in any order, and the
/// same classes. The order follows `options.seed` and the loader's seed.
[[nodiscard]] std::shared_ptr<Dataset> mix(const std::vector<MixSource>& sources,
                                           const MixOptions& options = {});

/// Its examples have `fields`, and `change` writes each from the tensors of one of `dataset`'s.
[[nodiscard]] std::shared_ptr<Dataset> transform(
    std::shared_ptr<const Dataset> dataset, std::vector<Field> fields,
    std::function<void(const Dict& in, Row& out)> change);

/// The same examples, with lengths for `max_tokens` and `packed`.
[[nodiscard]] std::shared_ptr<Dataset> with_lengths(
    std::shared_ptr<const Dataset> dataset, std::function<std::int64_t(std::int64_t index)> length);

}  // namespace hodcart
