#pragma once

#include "../table_file.hpp"
#include "text_source.hpp"

namespace hodcart::detail {

/// Each of these gives a TextFile, which still has to be surveyed.
std::unique_ptr<TableFile> open_csv(const FileRequest& opening, Text text, bool is_named_csv);
std::unique_ptr<TableFile> open_json(const FileRequest& opening, Text text);
std::unique_ptr<TableFile> open_lines(const FileRequest& opening, Text text);

/// Whether a file whose name does not tell has a text on each line, and no table.
bool is_plain_text(const FileRequest& opening, const Text& text);

}  // namespace hodcart::detail
