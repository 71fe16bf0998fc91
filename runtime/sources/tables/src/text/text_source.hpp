#pragma once

// The text of a file that may be compressed. A table reads its parts in any order, which gzip and
// the like do not allow, so such a file is packed again in short frames, in the disk cache.

#include <hodcart/detail/disk_cache.hpp>
#include <hodcart/file.hpp>
#include <mutex>

namespace hodcart::detail {

/// Any thread may read it.
class Text {
 public:
  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] bool is_compressed() const { return form_ != Form::plain; }
  /// The bytes must be there.
  void read(std::int64_t offset, std::span<char> into) const;
  /// Up to `bytes`: fewer only where the text ends.
  [[nodiscard]] std::string read(std::int64_t offset, std::int64_t bytes) const;

 private:
  friend class Unpacker;
  enum class Form { plain, one_frame, frames };

  Text(File file, Form form, std::int64_t size)
      : file_(std::move(file)), form_(form), size_(size) {}
  /// Nothing, if it is not a whole file of frames.
  static std::optional<Text> of_frames(const std::filesystem::path& path);

  File file_;  // With frames, it is the one in the cache.
  Form form_;
  std::int64_t size_;
  std::vector<std::int64_t> frame_starts_;  // And then the end.
};

/// Opens the texts of one table, and keeps their frames in the cache while it lives. Any thread may
/// use it.
class Unpacker {
 public:
  /// Tables whose files have the same `folder` in common share their frames.
  explicit Unpacker(std::string folder) : folder_(std::move(folder)) {}

  /// Throws Error if the file is damaged, or the cache cannot hold it.
  Text text_of(const File& file);

 private:
  std::filesystem::path cache_folder();
  void write_frames(const File& file, const std::filesystem::path& path);

  std::string folder_;
  std::mutex mutex_;
  std::optional<CacheEntry> entry_;
  DiskQuota quota_;
};

}  // namespace hodcart::detail
