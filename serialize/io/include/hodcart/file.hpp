#pragma once

// Files, as every source reads them.

#include <cstdint>
#include <filesystem>
#include <hodcart/error.hpp>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hodcart {

namespace detail {
class FileState;
class RemoteObject;
struct FileVersion;
}  // namespace detail

/// One version of a file, on a disk or in a store, to be read. Copies are the same file, and any
/// thread may use them. A process may have any number, since only those that were read lately stay
/// open.
///
/// Every method throws Error with the path, also once the file has been changed or replaced.
class File {
 public:
  explicit File(const std::filesystem::path& path);

  /// It is absolute, so that a change of the working directory does no harm.
  [[nodiscard]] const std::filesystem::path& path() const;
  [[nodiscard]] std::int64_t size() const;

  /// Fills `into` from that offset.
  void read(std::int64_t offset, std::span<char> into) const;
  /// Up to `bytes` from that offset: fewer only where the file ends.
  [[nodiscard]] std::string read(std::int64_t offset, std::int64_t bytes) const;
  /// The whole file, mapped into memory for as long as a copy of this object lives. One in a store
  /// is first fetched whole.
  [[nodiscard]] std::string_view map() const;

  /// For bytes that were read or mapped earlier: throws if the file has changed since. It looks at
  /// most once in a few milliseconds, and at the start of each loop, so each row may call it.
  void check() const;

  /// \private
  [[nodiscard]] const detail::FileVersion& version() const;
  /// \private Null for a local file.
  [[nodiscard]] const std::shared_ptr<detail::RemoteObject>& remote() const;

 private:
  std::shared_ptr<detail::FileState> state_;
};

/// The files that some paths stand for, in the order given. A path may be:
/// - a file;
/// - a folder, which means the data files in it and below it;
/// - a pattern with `*`, `?`, `[a-z]` or `**`, whose matches are sorted by their bytes;
/// - several of those, as "a-{08..11}.tar", "{a,b}.tar" and "a.tar::b.tar" are.
///
/// Throws Error for a pattern or folder without files, and for a folder of several splits.
[[nodiscard]] std::vector<std::filesystem::path> find_files(
    const std::vector<std::filesystem::path>& paths);

}  // namespace hodcart
