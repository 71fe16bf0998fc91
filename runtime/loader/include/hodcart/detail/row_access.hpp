#pragma once

// What the library's own datasets need of a Row and of each other.

#include <c10/core/Storage.h>
#include <c10/util/FunctionRef.h>

#include <hodcart/dataset.hpp>

namespace hodcart::detail {

/// One row of a padded or ragged field.
struct VaryingRow {
  c10::Storage storage;
  at::DimVector sizes;  // Empty until it has been given its size.
};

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

struct RowAccess {
  static std::uint64_t id(const Dataset& dataset) { return dataset.id_.value; }
  /// Whether the row's first fields are the dataset's, and its index is known to be in range. They
  /// may not be when a wrapper calls `fill` itself.
  static bool is_for(const Row& row, const Dataset& dataset) { return row.dataset_ == &dataset; }
  static bool is_for(const Rows& rows, const Dataset& dataset) { return rows.dataset_ == &dataset; }

  /// `fill_from`, by name.
  static void fill_by_name(Row& row, const InnerExample& example);
  /// The same without its checks, for a dataset whose fields are the row's first. With a range,
  /// it is `fill_range`.
  static bool forward(Row& row, const InnerExample& example,
                      std::optional<LengthRange> range = std::nullopt);
  /// Fills an example in memory of its own, which lasts until the next such call for that dataset.
  /// Where the dataset cannot fill just `range`, it fills all, and `range` becomes empty.
  static Row& read(Row& row, const InnerExample& example, const Random& random,
                   std::optional<LengthRange>& range);
  /// Reads all of the row's own example from `inner`. The row's random numbers go on from there.
  static Row& read_same(Row& row, const Dataset& inner);

  static const Field& field(const Row& row, std::size_t field);
  /// A field's memory as it is, whatever its dtype.
  static RowField& take(Row& row, std::size_t field);
  /// A tensor for each field of a row from `read`.
  static Dict tensors(Row& row);
  /// Copies a tensor in. Throws Error, naming the field, for another dtype or shape.
  static void write(Row& row, std::size_t field, const at::Tensor& tensor);
  static std::uint64_t seed(const Row& row);

  static Rows rows(const Schema& schema, const Dataset& dataset,
                   std::span<const RowField> first_row, std::span<const std::int64_t> rows,
                   std::span<const std::int64_t> indices, std::int64_t epoch);
  /// Some of the same rows, as examples of a dataset whose fields are their first.
  static Rows part_of(const Rows& whole, const Dataset& dataset, std::span<const std::int64_t> rows,
                      std::span<const std::int64_t> indices, std::int64_t epoch) {
    return RowAccess::rows(*whole.schema_, dataset, whole.first_row_, rows, indices, epoch);
  }
  static std::span<const std::int64_t> batch_rows(const Rows& rows) { return rows.rows_; }
  static const RowField& first_row(const Rows& rows, std::size_t field) {
    return rows.first_row_[field];
  }
};

/// A dataset that writes its fields by their places, unchecked. A row that is not its own goes
/// through `fill_from` first, so a wrapper may call `fill` with any row.
class BuiltInDataset : public Dataset {
 public:
  void fill(Row& row) const final {
    RowAccess::is_for(row, *this) ? write(row) : row.fill_from(*this, row.index());
  }

 private:
  virtual void write(Row& row) const = 0;
};

/// These throw Error.
const Dataset& present(const std::shared_ptr<const Dataset>& dataset);
void check_index(std::int64_t index, std::int64_t size);
void refuse_mix(const Dataset& dataset, std::string_view function);
void expect_size(const Dataset& dataset, std::int64_t size, std::string_view function);

/// A short text for a fingerprint. Stored positions hold these, so they can never change.
std::string digest_of(std::string_view bytes);
std::string digest_of(std::span<const std::int64_t> numbers);
/// While one lives, fingerprints on this thread know files by their names, as the positions that
/// release 0.2 stored do. Otherwise they know them by their content.
class FingerprintsByName {
 public:
  FingerprintsByName() noexcept;
  FingerprintsByName(const FingerprintsByName&) = delete;
  FingerprintsByName& operator=(const FingerprintsByName&) = delete;
  ~FingerprintsByName();
};

/// The fingerprint of a dataset of files, in both forms.
struct FileFingerprint {
  /// The form that this thread wants.
  [[nodiscard]] const std::string& text() const;

  std::string by_name;
  std::string by_content;
};

/// The dataset's fingerprint or, if it has none, its size. A long one is cut to its digest.
std::string fingerprint_or_size(const Dataset& dataset);

}  // namespace hodcart::detail
