#pragma once

#include <sys/stat.h>

#include <filesystem>

namespace hodcart::detail {

/// Gives a new, private file the owner, group, permissions, ACL and extended attributes of an old
/// one. Whatever cannot be kept, nobody gains access. Throws Error if that cannot be made sure.
void copy_access(const std::filesystem::path& old, const struct stat& status, int file);

}  // namespace hodcart::detail
