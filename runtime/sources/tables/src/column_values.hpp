#pragma once

// What the reader of every format gives: some rows of one column, as flat elements with the lists
// above them.

#include <hodcart/detail/example_block.hpp>

#include "column.hpp"

namespace hodcart::detail {

/// A byte for each list or element, which is 1 for a null. It is empty if none is.
using NullFlags = std::vector<std::uint8_t>;

struct ElementFault {
  std::int64_t element = 0;
  std::string why;  // It follows the column's name.
};

struct ColumnValues {
  struct Lists {
    /// Where each starts among the lists or elements of the next level, and then the end.
    std::vector<std::int64_t> starts;
    NullFlags is_null;
  };

  /// Leaves no rows, and keeps the memory.
  void reset(std::size_t depth) {
    rows = 0;
    size = 0;
    lists.resize(depth);
    for (Lists& level : lists) {
      level.starts.clear();
      level.is_null.clear();
    }
    is_null.clear();
    faults.clear();
    codes = {};
  }
  [[nodiscard]] bool has_null_at(std::int64_t element) const {
    return !is_null.empty() && is_null[element] != 0;
  }
  /// The element must not be null.
  [[nodiscard]] std::string_view text(std::int64_t element) const {
    return texts[codes.empty() ? element : codes[element]];
  }

  std::int64_t rows = 0;
  /// The outermost is first. Where all below a level is null, the inner ones may be missing.
  std::vector<Lists> lists;
  std::int64_t size = 0;  // Of the elements.
  NullFlags is_null;
  std::vector<ElementFault> faults;

  /// A column of numbers has one for each element. They need not be aligned.
  at::ScalarType dtype = at::kDouble;
  const char* numbers = nullptr;

  /// A column of text has one for each element or, if it has codes, the dictionary for those.
  std::span<const std::string_view> texts;
  std::span<const std::int32_t> codes;

  /// The numbers, or the texts one after another, lie in the file's mapping.
  bool is_mapped = false;
};

/// Reads one column of one part, from its first row on. It has at most one dictionary.
class ColumnReader {
 public:
  virtual ~ColumnReader() = default;

  /// At least one row, and at most `rows`, which the part still has. They last until the next call.
  virtual const ColumnValues& next(std::int64_t rows) = 0;
  /// About how many elements its lists have, or how many bytes its text.
  [[nodiscard]] virtual std::int64_t expected_size() const { return 0; }
};

/// One part of a file. It outlives its readers.
class PartReader {
 public:
  virtual ~PartReader() = default;

  [[nodiscard]] virtual std::unique_ptr<ColumnReader> reader_of(const Column& column) = 0;
  /// Whether several threads may each read other columns.
  [[nodiscard]] virtual bool is_thread_safe() const { return true; }

  std::int64_t rows = 0;
  RowFaults faults;  // The rows that are bad whichever column is read.
};

/// Memory that is used again and again, and is never zeroed.
class ColumnScratch {
 public:
  /// It keeps the first `kept` elements.
  template <class T>
  T* resized(std::int64_t count, std::int64_t kept = 0) {
    const auto bytes = static_cast<std::size_t>(count) * sizeof(T);
    if (bytes > capacity_ || !data_) {
      capacity_ = std::max(bytes, capacity_ * 2);
      auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
      if (kept > 0) std::memcpy(larger.get(), data_.get(), kept * sizeof(T));
      data_ = std::move(larger);
    }
    return reinterpret_cast<T*>(data_.get());
  }
  [[nodiscard]] char* data() const { return data_.get(); }

 private:
  std::unique_ptr<char[]> data_;
  std::size_t capacity_ = 0;
};

/// Gives the column's constant in each row, or else a null.
std::unique_ptr<ColumnReader> constant_reader(const Column& column);

}  // namespace hodcart::detail
