#pragma once

// Which of a folder's files are data, by their names alone.

#include <hodcart/detail/patterns.hpp>

namespace hodcart::detail {

/// Whether it is hidden, or is what an archiver or an unfinished job leaves behind.
bool is_litter(std::string_view name);
/// Whether it only marks or describes a dataset, as `_SUCCESS` and `README.md` do.
bool is_description(std::string_view name);

/// Throws Error if these files of one folder belong to several splits.
void refuse_several_splits(const std::string& folder, const std::vector<std::string>& files);

}  // namespace hodcart::detail
