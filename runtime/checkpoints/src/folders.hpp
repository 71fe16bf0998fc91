#pragma once

// What attempts and steps need of the file system. Other ranks make and remove entries meanwhile.

#include <filesystem>
#include <hodcart/detail/descriptor.hpp>
#include <optional>
#include <vector>

namespace hodcart::detail {

/// None for a folder that is not there. Throws Error if it cannot be listed.
std::vector<std::string> names_in_folder(const std::filesystem::path& folder);
/// With its parents. Returns whether it was new.
bool make_folder(const std::filesystem::path& folder);
Descriptor open_folder(const std::filesystem::path& folder);
/// Puts its entries on disk.
void flush_folder(const std::filesystem::path& folder);

/// The runs of digits in a name, if there are `count` and each fits.
std::optional<std::vector<std::int64_t>> numbers_in_name(std::string_view name, std::size_t count);

}  // namespace hodcart::detail
