#pragma once

#include <parquet/column_page.h>

#include "parquet_column.hpp"

namespace hodcart::detail {

/// Makes lists and nulls of the repetition and definition levels of a column's pages.
class ParquetLevels {
 public:
  explicit ParquetLevels(const ParquetLeaf& leaf);

  /// Returns the bytes that the levels take at the page's start.
  std::int32_t start_page(const parquet::DataPage& page);
  [[nodiscard]] bool is_page_done() const { return left_in_page_ == 0 && next_ == end_; }
  [[nodiscard]] bool has_lists() const { return depth_ > 0; }

  struct Step {
    std::int64_t stored = 0;  // How many values the page has for the new elements.
    bool is_full = false;     // The next level is known to begin another row.
  };
  /// Adds some of the page's next elements, so that `out` has at most that many rows.
  Step add_to(ColumnValues& out, std::int64_t rows);
  /// Ends the lists and the flags.
  static void finish(ColumnValues& out);

 private:
  void refill();
  Step add_scalars(ColumnValues& out, std::int64_t rows);
  Step add_lists(ColumnValues& out, std::int64_t rows);
  /// Returns whether the level has a value.
  bool add_level(ColumnValues& out, int repetition, int definition) const;
  /// The end of the levels that each only add a value to the innermost list.
  [[nodiscard]] int end_of_plain_run() const;

  static constexpr int window = 4096;

  const ParquetLeaf& leaf_;
  const std::int16_t depth_;
  const std::int16_t defined_;  // The level of a value that is not null.
  parquet::LevelDecoder repetition_decoder_;
  parquet::LevelDecoder definition_decoder_;
  int left_in_page_ = 0;
  int next_ = 0;  // These bound the levels of the window that are still to be used.
  int end_ = 0;
  std::array<std::int16_t, window> repetitions_;
  std::array<std::int16_t, window> definitions_;
};

}  // namespace hodcart::detail
