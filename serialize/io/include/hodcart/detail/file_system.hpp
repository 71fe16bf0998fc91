#pragma once

// The one way in which hodcart reads files.
// Errors lack the path, which the caller knows better how to show.

#include <hodcart/detail/descriptor.hpp>
#include <hodcart/file.hpp>

namespace hodcart::detail {

/// Two versions of one path are equal only if they hold the same bytes.
struct FileVersion {
  bool operator==(const FileVersion&) const = default;

  std::int64_t size = 0;
  /// It changes with the content, and holds on every machine: a local file's time in nanoseconds.
  std::int64_t stamp = 0;
  /// It tells this file from one that has taken its name, but only within one run.
  std::uint64_t identity = 0;
};

struct FileStatus {
  enum class Kind { missing, file, folder, other };

  Kind kind = Kind::missing;
  FileVersion version{};
};

struct FolderEntry {
  std::string name;
  /// Links are followed. One that is broken counts as a file, and fails when it is read.
  bool is_folder = false;
};

/// Any thread may use it.
class OpenFile {
 public:
  virtual ~OpenFile() = default;

  /// As it was at the opening.
  [[nodiscard]] virtual const FileVersion& version() const = 0;
  virtual void read(std::int64_t offset, std::span<char> into) const = 0;
  /// False once it has been written to, replaced or removed.
  [[nodiscard]] virtual bool is_current() const = 0;
  /// A local file that begins with these bytes, to be mapped. A remote one is fetched for it.
  [[nodiscard]] virtual const Descriptor& local_copy() const = 0;
  [[nodiscard]] virtual std::shared_ptr<RemoteObject> remote() const { return nullptr; }
};

class FileSystem {
 public:
  [[nodiscard]] virtual std::unique_ptr<const OpenFile> open(const std::string& path) const = 0;
  [[nodiscard]] virtual FileStatus status(const std::string& path) const = 0;
  /// In any order.
  [[nodiscard]] virtual std::vector<FolderEntry> list(const std::string& folder) const = 0;
  /// The same path in a form that does not depend on the working directory.
  [[nodiscard]] virtual std::string absolute(const std::string& path) const = 0;
  /// The one path that all links to it lead to.
  [[nodiscard]] virtual std::string resolved(const std::string& path) const = 0;

 protected:
  ~FileSystem() = default;
};

const FileSystem& local_files();
/// Throws Error for an address that no file system takes.
const FileSystem& file_system_of(const std::string& path);

/// If the process is out of descriptors, it first closes those that Files keep idle.
std::unique_ptr<const OpenFile> open_file(const std::string& path);
FileStatus status_of(const std::string& path);
/// All zeros for a path that names no file. Only a failure of the system throws, with the path.
FileVersion version_or_none(const std::string& path);
bool is_folder(const std::string& path);
/// Sorted by name.
std::vector<FolderEntry> list_folder(const std::string& folder);
std::string absolute_path(const std::string& path);
/// The path itself if it is absolute or an address, and else the same below the folder.
std::filesystem::path path_below(const std::filesystem::path& folder,
                                 const std::filesystem::path& path);

/// Has the next `File::check` of every file look again. A loop calls it when it starts.
void recheck_files();
/// `File::check`, however lately that has looked.
void check_now(const File& file);

/// Throws Error with the file's path.
template <class... Parts>
[[noreturn]] void refuse_file(const File& file, ErrorKind kind, const Parts&... parts) {
  fail_as(kind, printable(file.path().native()), ": ", parts...);
}

/// Returns what `action` does, and puts the file's path before the message of its Error.
template <class Action>
auto naming_file(const File& file, Action action) {
  return naming([&] { return file.path().native(); }, action);
}

}  // namespace hodcart::detail
