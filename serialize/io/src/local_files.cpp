#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <hodcart/detail/file_system.hpp>

#include "open_files.hpp"

namespace hodcart::detail {
namespace {

FileVersion version_in(const struct stat& status) {
  const auto seconds = static_cast<std::uint64_t>(status.st_mtim.tv_sec);
  const auto time = static_cast<std::int64_t>(seconds * 1'000'000'000 + status.st_mtim.tv_nsec);
  return {.size = status.st_size, .stamp = time, .identity = status.st_ino};
}

Descriptor open_descriptor(const std::string& path, int flags) {
  check_path(path);
  Descriptor file(open(path.c_str(), flags | O_CLOEXEC));
  if (!file.is_open() && (errno == EMFILE || errno == ENFILE)) {
    close_idle_files();
    file = Descriptor(open(path.c_str(), flags | O_CLOEXEC));
  }
  return file;
}

class LocalFile final : public OpenFile {
 public:
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  explicit LocalFile(const std::string& path)
      : file_(open_descriptor(path, O_RDONLY | O_NONBLOCK)) {
    struct stat status{};
    if (!file_.is_open() || fstat(file_.get(), &status) != 0) fail_with_errno("cannot open it");
    if (S_ISDIR(status.st_mode)) fail("it is a folder, not a file");
    if (!S_ISREG(status.st_mode)) fail("it is a pipe or a device, not a regular file");
    version_ = version_in(status);
    has_name_ = status.st_nlink > 0;
  }

  [[nodiscard]] const FileVersion& version() const override { return version_; }
  void read(std::int64_t offset, std::span<char> into) const override {
    read_exactly(file_, offset, into.data(), into.size());
  }
  [[nodiscard]] bool is_current() const override {
    struct stat status{};
    if (fstat(file_.get(), &status) != 0) fail_with_errno("cannot read it");
    return version_in(status) == version_ && (status.st_nlink > 0 || !has_name_);
  }
  [[nodiscard]] const Descriptor& local_copy() const override { return file_; }

 private:
  Descriptor file_;
  FileVersion version_;
  bool has_name_ = false;
};

class LocalFiles final : public FileSystem {
 public:
  [[nodiscard]] std::unique_ptr<const OpenFile> open(const std::string& path) const override {
    return std::make_unique<LocalFile>(path);
  }

  [[nodiscard]] FileStatus status(const std::string& path) const override {
    using Kind = FileStatus::Kind;
    check_path(path);
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) {
      if (kind_of_errno(errno) != ErrorKind::system) return {};
      fail_with_errno("cannot open it");
    }
    if (S_ISREG(status.st_mode)) return {Kind::file, version_in(status)};
    return {S_ISDIR(status.st_mode) ? Kind::folder : Kind::other, version_in(status)};
  }

  [[nodiscard]] std::vector<FolderEntry> list(const std::string& folder) const override {
    Descriptor opened = open_descriptor(folder.empty() ? "." : folder, O_RDONLY | O_DIRECTORY);
    if (!opened.is_open()) fail_with_errno("cannot list it");
    const auto close_listing = [](DIR* listing) { closedir(listing); };
    const std::unique_ptr<DIR, decltype(close_listing)> listing(fdopendir(opened.get()));
    if (!listing) fail_with_errno("cannot list it");
    const int descriptor = opened.release();

    std::vector<FolderEntry> entries;
    while (true) {
      errno = 0;
      const dirent* entry = readdir(listing.get());
      if (entry == nullptr && errno != 0) fail_with_errno("cannot list it");
      if (entry == nullptr) return entries;
      const std::string_view name = entry->d_name;
      if (name == "." || name == "..") continue;
      bool is_folder = entry->d_type == DT_DIR;
      if (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN) {
        struct stat status{};
        is_folder = fstatat(descriptor, entry->d_name, &status, 0) == 0 && S_ISDIR(status.st_mode);
      }
      entries.push_back({std::string(name), is_folder});
    }
  }

  [[nodiscard]] std::string absolute(const std::string& path) const override {
    if (path.empty() || path.starts_with('/')) return path;
    return std::filesystem::absolute(path);
  }

  [[nodiscard]] std::string resolved(const std::string& path) const override {
    std::error_code error;
    std::string real = std::filesystem::canonical(path.empty() ? "." : path, error);
    if (error) fail_as(kind_of_errno(error.value()), "cannot list it: ", error.message());
    return real;
  }
};

}  // namespace

const FileSystem& local_files() {
  static constexpr LocalFiles files;
  return files;
}

}  // namespace hodcart::detail
