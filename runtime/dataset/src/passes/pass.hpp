#pragma once

// The one piece of code for what needs the whole dataset. It goes through the examples block by
// block, so that each block is decoded once.

#include <hodcart/detail/disk_cache.hpp>
#include <hodcart/detail/example_block.hpp>
#include <hodcart/detail/example_reader.hpp>
#include <hodcart/passes.hpp>

namespace hodcart::detail {

/// What a pass computes.
struct PassWork {
  /// The public function's name, for messages.
  std::string name;
  const Dataset& dataset;
  /// Of the results. There may be none, if only the indices matter.
  std::vector<Field> fields{};
  /// Appends one example's result and returns true, or leaves it out and returns false. Workers
  /// call it in parallel.
  std::function<bool(ExampleReader& reader, std::int64_t index, ExampleBlock& out)> add;
  /// The type of a function of the user's that `add` calls, if there is one.
  const std::type_info* user_code = nullptr;
  /// If the results must be the same in every epoch: what to do about a dataset that draws.
  std::string advice_against_random{};
  /// Whether the results take the dataset's place, so that its blocks need not stay in memory.
  bool replaces_dataset = false;
};

/// A `PassWork::add` whose result is the example itself.
inline bool add_whole_example(ExampleReader& reader, std::int64_t index, ExampleBlock& out) {
  out.append(reader.read(index));
  return true;
}

/// The results for some examples that follow each other, block by block.
struct PassPart {
  [[nodiscard]] std::span<const std::int64_t> index_span() const {
    return {reinterpret_cast<const std::int64_t*>(indices.data()),
            static_cast<std::size_t>(results->rows)};
  }

  std::shared_ptr<ExampleBlock> results;
  BlockMemory indices{};  // As int64: each result's example.
};

struct PassResult {
  [[nodiscard]] std::int64_t rows() const;
  /// The examples that have a result, in rising order.
  [[nodiscard]] std::vector<std::int64_t> sorted_indices() const;
  /// For each of those, which result is its own, counted across the parts. It is empty if that is
  /// simply 0, 1, 2 and so on.
  [[nodiscard]] std::vector<std::int64_t> ranking() const;

  std::shared_ptr<const Schema> schema;
  /// The dataset's size.
  std::int64_t examples = 0;
  bool is_in_order = true;
  std::vector<PassPart> parts{};
  /// For a stored one: what names it, the part of that name which all its versions share, and what
  /// keeps its files from being removed.
  std::string key{};
  std::string subject{};
  std::shared_ptr<const void> keeper{};
};

/// In memory, unless the options ask for a cache or `is_stored`.
PassResult run_pass(const PassWork& work, const PassOptions& options, bool is_stored = false);
/// In the disk cache. Nothing, if a later start could not use it, or the pass fails.
std::optional<PassResult> run_pass_if_reusable(const PassWork& work);

/// The first field of all results, which is fixed, in the order of their examples.
at::Tensor gathered(const PassResult& result);

}  // namespace hodcart::detail
