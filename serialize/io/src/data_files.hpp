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
/// The same for the configurations that a Hugging Face dataset's card lists.
void refuse_several_configurations(const std::string& folder,
                                   const std::vector<std::string>& files);
/// Those of a folder's files that belong to the split. Throws Error if there is none.
std::vector<std::string> files_of_split(const std::string& folder, std::vector<std::string> files,
                                        const std::string& split);

}  // namespace hodcart::detail
