#pragma once

// Made-up files for the loaders to read. Each function returns the path that it was given.

#include <cstdint>
#include <filesystem>

namespace scaling {

using Path = std::filesystem::path;

/// JPEG pictures of 500 by 375, in a folder for each class.
Path write_pictures(const Path& folder, std::int64_t count);
/// Those pictures and their classes, as a WebDataset shard.
Path write_shard(const Path& file, const Path& pictures);
/// Tokens of 16 bits, with a zero after each document.
Path write_tokens(const Path& file, std::int64_t count);
/// A CSV file of numbers.
Path write_table(const Path& file, std::int64_t rows);

}  // namespace scaling
