#pragma once

// What hodcart keeps on disk without being told where. Processes share it through `flock` and
// rename alone, so a kill leaves nothing that another would wait for.

#include <atomic>
#include <functional>
#include <hodcart/detail/descriptor.hpp>
#include <optional>
#include <span>

namespace hodcart::detail {

/// HODCART_CACHE, or "hodcart" in the user's cache folder. It is made if it is missing. Throws
/// Error if that fails.
std::filesystem::path disk_cache_folder();

/// The folder in it with the parts of files from stores. Each of those is evicted alone.
inline constexpr std::string_view segment_folder_name = "hodcart.segments";

/// The bytes that the cache could still take, if it evicted all that is not in use.
std::int64_t disk_cache_space() noexcept;

/// One writer's permission to add to the cache. Any thread may use it.
class DiskQuota {
 public:
  /// Whether these bytes fit HODCART_CACHE_BYTES and the disk. It evicts the entries that were used
  /// longest ago, if that is enough.
  [[nodiscard]] bool take(std::int64_t bytes);

 private:
  std::atomic<std::int64_t> granted_ = 0;  // It may take these without looking at the disk again.
};

/// An `flock` on a file, which is made if it is missing. It ends with this object or its process.
class FileLock {
 public:
  enum class Mode { shared, exclusive };

  /// Nothing, if another holds a lock that conflicts. Throws Error if the file cannot be opened.
  static std::optional<FileLock> attempt(const std::filesystem::path& path, Mode mode);

  FileLock(FileLock&&) noexcept = default;
  FileLock& operator=(FileLock&&) noexcept = default;
  ~FileLock();

  /// False on a file system without locks, where every attempt succeeds.
  [[nodiscard]] bool is_enforced() const { return is_enforced_; }

 private:
  FileLock(Descriptor file, bool is_enforced);

  Descriptor file_;
  bool is_enforced_;
  pid_t owner_;
};

/// A folder of files that belong together, in the cache or in a folder of the user's. Nobody
/// removes it while this object lives.
class CacheEntry {
 public:
  /// The cache counts and evicts only folders whose names begin so.
  static constexpr std::string_view prefix = "hodcart-";
  using NameTest = std::function<bool(const std::string& name)>;

  /// Makes it if it is missing. Throws Error if that fails.
  CacheEntry(std::filesystem::path folder, bool is_private);

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

  /// Unless it is in use, removes the files for which `is_own` holds, and the folders that are then
  /// empty. Returns whether it was free.
  static bool remove(const std::filesystem::path& folder, const NameTest& is_own) noexcept;
  /// The same for a folder within an entry, without a look at any lock.
  static void remove_files(const std::filesystem::path& folder, const NameTest& is_own) noexcept;

 private:
  std::filesystem::path folder_;
  std::optional<FileLock> lock_;
};

class SpillFile;

/// Bytes in an unnamed file of the cache, which the system frees however the process ends. Any
/// thread may read them, also in the child of a fork.
class SpilledBytes {
 public:
  /// Nothing, if the cache cannot take that many.
  static std::optional<SpilledBytes> allocate(std::int64_t bytes);
  /// Of this process, in all.
  static std::int64_t total();

  /// Both throw Error.
  void write(std::int64_t offset, std::string_view bytes) const;
  void read(std::int64_t offset, std::span<char> into) const;

 private:
  SpilledBytes(std::shared_ptr<const SpillFile> file, std::int64_t start)
      : file_(std::move(file)), start_(start) {}

  std::shared_ptr<const SpillFile> file_;
  std::int64_t start_;
};

}  // namespace hodcart::detail
