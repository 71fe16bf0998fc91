#pragma once

// What the library's own datasets need of a Row and of each other.

#include <c10/core/Storage.h>
#include <c10/util/FunctionRef.h>

#include <hodcart/dataset.hpp>
#include <hodcart/example.hpp>

namespace hodcart::detail {

class FillContext;
class InnerRow;

/// An example of another dataset.
struct InnerExample {
  const Dataset& dataset;
  std::int64_t index;
  std::int64_t epoch;
  std::int64_t source = -1;  // For errors: which of several datasets that is.
};

/// A part of an example's length.
struct LengthRange {
  std::int64_t begin;
  std::int64_t end;
};

/// Where a field of an inner dataset is written: into the outer row's field of this number, or to
/// one of the two places below.
using Route = std::int32_t;
inline constexpr Route aside = -1;     // Into memory of its own, to be read from there.
inline constexpr Route unwanted = -2;  // The same, but it need not be written at all.
/// One for each of the inner dataset's fields. With none, all go aside.
using Routes = std::span<const Route>;

struct ReadOptions {
  /// Whether the caller reads the routed fields itself, and so wants those that its row does not.
  bool wants_all = false;
  /// Has `fill_range` called in place of `fill`.
  std::optional<LengthRange> range{};
};

struct RowAccess {
  static std::uint64_t id(const Dataset& dataset) { return dataset.id_.value; }
  /// Whether the row's first fields are the dataset's, and its index is known to be in range. They
  /// may not be when a wrapper calls `fill` itself.
  static bool is_for(const Row& row, const Dataset& dataset) { return row.dataset_ == &dataset; }
  static bool is_for(const Rows& rows, const Dataset& dataset) { return rows.dataset_ == &dataset; }

  /// The way into an inner dataset. It checks the index and that every wanted field was written,
  /// and notes which example failed. The inner row lasts until the next such call for that dataset.
  /// It is null only if a range was asked for, and the dataset cannot give it.
  static Row* try_read(Row& row, const InnerExample& example, Routes routes, Random& random,
                       const ReadOptions& options);
  static Row& read(Row& row, const InnerExample& example, Routes routes, Random& random,
                   bool wants_all = false) {
    return *try_read(row, example, routes, random, {.wants_all = wants_all});
  }
  /// `read`, with the routes that the fields' names give.
  static void read_by_name(Row& row, const InnerExample& example);
  /// A shortcut for a dataset whose fields are the row's first, and an index that is in range.
  static bool pass_on(Row& row, const InnerExample& example,
                      std::optional<LengthRange> range = std::nullopt);

  /// Has `write` fill a row of other `fields`, which the routes lead into this one. `owner` always
  /// gives the same fields. Returns that row, which lasts until the next such call.
  static Row& write_through(Row& row, const Dataset& owner, const std::vector<Field>& fields,
                            Routes routes, c10::function_ref<void(Row&)> write);

  /// `first_random` is what the row's random numbers were before it was read.
  static Example example(Row& row, const Random& first_random) { return {row, first_random}; }
  static const Row& row_of(const Example& example) { return example.row_; }
  static const Field& field(const Row& row, std::size_t field);
  static std::span<const RowField> fields(const Row& row) { return row.fields_; }
  static at::IntArrayRef sizes(const Row& row, std::size_t field);
  /// A field's memory as it is, whatever its dtype.
  static RowField& take(Row& row, std::size_t field) {
    RowField& slot = row.fields_[field];
    if (slot.data == nullptr) row.check(field, std::nullopt);
    slot.is_taken = true;
    return slot;
  }
  /// A tensor for each field of a row from `read`.
  static Dict tensors(Row& row);
  /// Copies a tensor in. Throws Error, naming the field, for another dtype or shape.
  static void write(Row& row, std::size_t field, const at::Tensor& tensor);
  static FillContext& context(const Row& row);

  static Rows rows(const Schema& schema, const Dataset& dataset,
                   std::span<const RowField> first_row, std::span<const std::int64_t> rows,
                   std::span<const std::int64_t> indices, std::int64_t epoch);
  /// Some of the same rows, as examples of a dataset whose fields are their first.
  static Rows part_of(const Rows& whole, const Dataset& dataset, std::span<const std::int64_t> rows,
                      std::span<const std::int64_t> indices, std::int64_t epoch) {
    return RowAccess::rows(*whole.schema_, dataset, whole.first_row_, rows, indices, epoch);
  }
  /// Has a dataset with that schema write the same examples, along the routes.
  static bool read_rows(const Rows& rows, const Dataset& dataset, const Schema& schema,
                        Routes routes);
  static std::span<const std::int64_t> batch_rows(const Rows& rows) { return rows.rows_; }
  static const RowField& first_row(const Rows& rows, std::size_t field) {
    return rows.first_row_[field];
  }

 private:
  static Row* fill_inner(Row& row, InnerRow& inner, const InnerExample& example, Routes routes,
                         Random& random, const ReadOptions& options);
};

/// A dataset that writes its fields by their numbers, unchecked. A row that is not its own goes
/// through `fill_from` first, so a wrapper may call `fill` with any row.
template <class Base = Dataset>
class BuiltIn : public Base {
 public:
  using Base::Base;

  void fill(Row& row) const final {
    if (!RowAccess::is_for(row, *this)) return row.fill_from(*this, row.index());
    write(row);
  }
  bool fill_range(Row& row, std::int64_t begin, std::int64_t end) const final {
    return RowAccess::is_for(row, *this) && write_range(row, {begin, end});
  }
  [[nodiscard]] bool fill_rows(const Rows& rows) const final {
    return RowAccess::is_for(rows, *this) && write_rows(rows);
  }
  /// The default would take it for the user's code.
  void add_provenance(Provenance& provenance) const override = 0;

 private:
  virtual void write(Row& row) const = 0;
  virtual bool write_range(Row& row, LengthRange range) const {
    return Base::fill_range(row, range.begin, range.end);
  }
  [[nodiscard]] virtual bool write_rows(const Rows& rows) const { return Base::fill_rows(rows); }
};

/// These throw Error.
const Dataset& present(const std::shared_ptr<const Dataset>& dataset);
[[noreturn]] void refuse_index(std::int64_t index, std::int64_t size);
inline void check_index(std::int64_t index, std::int64_t size) {
  if (index < 0 || index >= size) refuse_index(index, size);
}
void refuse_mix(const Dataset& dataset, std::string_view function);
void expect_size(const Dataset& dataset, std::int64_t size, std::string_view function);

/// The run that holds `index`, among runs with these starts, after which comes their end. It has no
/// branch, since shuffled indices would make each one a guess.
inline std::size_t run_holding(std::span<const std::int64_t> starts, std::int64_t index) {
  std::size_t run = 0;
  for (std::size_t left = starts.size() - 1; left > 1; left -= left / 2) {
    run += static_cast<std::size_t>(starts[run + left / 2] <= index) * (left / 2);
  }
  return run;
}

}  // namespace hodcart::detail
