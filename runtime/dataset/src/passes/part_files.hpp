#pragma once

// One part of a stored pass: a folder of .npy files, which docs/passes.md describes.

#include "runner.hpp"

namespace hodcart::detail {

/// Whether a part of results with that schema may have a file of this name.
bool is_part_file(const Schema& schema, const std::string& name);
/// How many files such a part has.
std::size_t part_file_count(const Schema& schema);

/// Writes a part under a name of its own, which it takes away again unless it commits. Each method
/// throws Error if the disk fails.
class PartWriter {
 public:
  PartWriter(const std::filesystem::path& part, std::shared_ptr<const Schema> schema);
  PartWriter(const PartWriter&) = delete;
  PartWriter& operator=(const PartWriter&) = delete;
  ~PartWriter();

  /// It changes the chunk's extents.
  void add(PassChunk& chunk);
  /// Puts the files on the disk, and then gives the folder the part's name. Another process may
  /// have done the same, and then that one's part stays.
  void commit();

 private:
  class Array;

  std::filesystem::path part_;
  std::filesystem::path unfinished_;
  std::shared_ptr<const Schema> schema_;
  std::vector<Array> arrays_;  // The indices, the skipped, and each field's values and extents.
  std::vector<std::int64_t> elements_;  // By field.
};

struct StoredPart {
  PassPart part;
  std::int64_t skipped = 0;
};

/// Maps a part. Nothing, if a file is missing or cut short.
std::optional<StoredPart> open_part(const std::filesystem::path& part,
                                    const std::shared_ptr<const Schema>& schema);

}  // namespace hodcart::detail
