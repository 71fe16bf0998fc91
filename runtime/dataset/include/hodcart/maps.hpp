#pragma once

// Datasets that have the examples of others, with other fields. Each function throws Error for a
// bad argument.

#include <functional>
#include <hodcart/dataset.hpp>
#include <hodcart/example.hpp>

namespace hodcart {

/// What the author of a map's function knows about it, and the library cannot.
struct MapOptions {
  /// Names what the function computes, with all the options that it has captured. A stored pass
  /// then need not ask whether the program has been rebuilt.
  std::string version{};
  /// Whether it reads nothing that can change between loops, so that a loader may fill ahead there.
  bool is_constant = false;
  /// Whether the dataset's lengths still hold, although it writes padded or ragged fields.
  bool keeps_lengths = false;
  /// Whether the fields that it replaces are read only when it asks for them, as suits a function
  /// with a cache. The dataset must then draw no random numbers.
  bool reads_on_demand = false;
};

/// The same examples with `fields` added, or in place of those that have their names. `write` gets
/// an example as it was, and a row of just those fields. It is called as `Dataset::fill` is. The
/// other fields go straight from the dataset into the batch.
[[nodiscard]] std::shared_ptr<Dataset> with_fields(
    std::shared_ptr<const Dataset> dataset, std::vector<Field> fields,
    std::function<void(const Example& in, Row& out)> write, const MapOptions& options = {});

/// Only these fields, in this order. The work that only the others need is saved.
[[nodiscard]] std::shared_ptr<Dataset> select_fields(std::shared_ptr<const Dataset> dataset,
                                                     const std::vector<std::string>& names);

/// The same fields, of which each first name has become the second.
[[nodiscard]] std::shared_ptr<Dataset> rename_fields(
    std::shared_ptr<const Dataset> dataset,
    const std::vector<std::pair<std::string, std::string>>& names);
/// So that one pair in braces is never taken for anything else.
[[nodiscard]] inline std::shared_ptr<Dataset> rename_fields(
    std::shared_ptr<const Dataset> dataset,
    std::initializer_list<std::pair<std::string, std::string>> names) {
  return rename_fields(std::move(dataset), std::vector(names));
}

/// Example i has the fields of every dataset's example i. All have one size, and no two fields have
/// one name.
[[nodiscard]] std::shared_ptr<Dataset> zip(std::vector<std::shared_ptr<const Dataset>> datasets);

}  // namespace hodcart
