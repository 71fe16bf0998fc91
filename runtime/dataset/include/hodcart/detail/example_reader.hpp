#pragma once

#include <hodcart/detail/row_cursor.hpp>

namespace hodcart::detail {

/// Reads a dataset's examples without a loader. One thread at a time may use it.
class ExampleReader {
 public:
  ExampleReader(const Dataset& dataset, FillContext& context, std::int64_t epoch = 0);

  /// The row lasts until the next call.
  Row& read(std::int64_t index, Routes routes = {});
  /// What the predicate says of the example. Unless it `reads_all`, the dataset may leave out the
  /// fields that the predicate has never asked for.
  bool test(std::int64_t index, c10::function_ref<bool(const Example&)> predicate, bool reads_all);

  [[nodiscard]] const RowCursor& cursor() const { return cursor_; }

 private:
  const Dataset& dataset_;
  std::int64_t epoch_;
  StreamKey key_;
  Schema no_fields_;
  RowCursor cursor_;
  Row& outer_;
  std::vector<Route> asked_for_;
};

/// As `hodcart::example`, with the context's seed.
Dict example_in(FillContext& context, const Dataset& dataset, std::int64_t index,
                std::int64_t epoch);

}  // namespace hodcart::detail
