#pragma once

#include "../early_blocks.hpp"
#include "text_file.hpp"

namespace hodcart::detail {

struct SurveyedFile {
  TextFile& file;
  std::span<const Column> partitions;
};

/// The layout that a table's first part suggests. The other parts are decoded by it as they are
/// surveyed, and so are parsed only once if it proves right.
struct Guess {
  /// Whether it is the layout of those columns, and those files were read as they should be.
  [[nodiscard]] bool holds_for(std::span<const Column> united) const;

  std::optional<TableLayout> layout;
  std::map<const TableFile*, std::shared_ptr<const std::vector<Column>>> columns;
};

/// Finds the files' parts, rows and columns, on all workers. A column gets one type in all of them.
Guess survey_texts(std::span<const SurveyedFile> files, const TableRequest& request,
                   EarlyBlocks& early);

}  // namespace hodcart::detail
