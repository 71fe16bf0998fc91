#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <hodcart/detail/disk_cache.hpp>
#include <hodcart/detail/file_system.hpp>
#include <hodcart/detail/machine.hpp>
#include <thread>

namespace hodcart::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* lock_name = "in-use.lock";
constexpr auto lock_pause = std::chrono::milliseconds(5);

bool is_missing(const fs::path& path) { return status_of(path).kind == FileStatus::Kind::missing; }

std::string variable_or_empty(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void make_folder(const fs::path& folder, mode_t mode) {
  check_path(folder);
  std::error_code ignored;  // The next step reports it.
  fs::create_directories(folder.parent_path(), ignored);
  if (mkdir(folder.c_str(), mode) != 0 && errno != EEXIST) {
    fail_system(printable(folder.native()),
                ": cannot make it: ", std::generic_category().message(errno));
  }
}

struct EntryOnDisk {
  fs::path path;
  std::int64_t last_use = 0;
  std::int64_t bytes = 0;
  bool is_segment = false;
};

// Other processes add and remove files meanwhile, so one that has gone counts as empty.
std::int64_t bytes_below(const fs::path& folder) {
  std::int64_t bytes = 0;
  std::error_code gone;
  for (fs::recursive_directory_iterator next(folder, gone); !gone && next != end(next);
       next.increment(gone)) {
    const FileStatus status = status_of(next->path());
    if (status.kind == FileStatus::Kind::file) bytes += status.version.size;
  }
  return bytes;
}

/// The cache at one moment.
class CacheUse {
 public:
  CacheUse() {
    const fs::path root = disk_cache_folder();
    // Unnamed files are invisible to others, but the ranks of a machine have about as many each.
    std::int64_t used = SpilledBytes::total() * ranks_on_machine();
    for (const FolderEntry& entry : list_folder(root)) {
      if (!entry.is_folder || !entry.name.starts_with(CacheEntry::prefix)) continue;
      const fs::path folder = root / entry.name;
      entries_.push_back(
          {folder, status_of(folder / lock_name).version.stamp, bytes_below(folder)});
      used += entries_.back().bytes;
    }
    used += add_segments(root / segment_folder_name);
    std::ranges::sort(entries_, {}, &EntryOnDisk::last_use);

    // A full disk would also stop the run's checkpoints.
    const fs::space_info disk = fs::space(root);
    const auto spared = std::min<std::int64_t>(disk.capacity / 20, std::int64_t{4} << 30);
    const std::int64_t free = static_cast<std::int64_t>(disk.available) - spared;
    const std::int64_t limit = bytes_from_env("HODCART_CACHE_BYTES").value_or((free + used) / 2);
    left_ = std::min(limit - used, free);
    slack_ = limit / 16;
  }

  [[nodiscard]] std::int64_t left() const { return left_; }

  /// What may be written before the next look. It is only a part of what is left, since other
  /// processes write too, but enough that a large or nearly full cache is seldom looked at.
  [[nodiscard]] std::int64_t share_after(std::int64_t bytes) const {
    const std::int64_t rest = left_ - bytes;
    const std::int64_t least = std::min(rest, slack_ / 8 / ranks_on_machine());
    const auto most = std::max<std::int64_t>(256 << 20, std::ssize(entries_) * (16 << 10));
    return std::min(std::max(rest / 8, least), most);
  }

  [[nodiscard]] std::int64_t evictable() const {
    std::int64_t bytes = 0;
    for (const EntryOnDisk& entry : entries_) {
      if (is_idle(entry)) bytes += entry.bytes;
    }
    return bytes;
  }

  void evict_for(std::int64_t bytes) {
    if (left_ >= bytes || left_ + evictable() < bytes) return;
    for (const EntryOnDisk& entry : entries_) {
      // Segments come without end, so some more go, or each would need a look at the whole cache.
      if (left_ >= bytes + (entry.is_segment ? slack_ : 0)) continue;
      if (remove(entry)) left_ += entry.bytes;
    }
  }

 private:
  /// Gives their bytes on the disk, which are fewer than their sizes.
  std::int64_t add_segments(const fs::path& folder) {
    std::int64_t bytes = 0;
    std::error_code gone;
    for (fs::directory_iterator next(folder, gone); !gone && next != end(next);
         next.increment(gone)) {
      struct stat status{};
      if (lstat(next->path().c_str(), &status) != 0) continue;
      const std::int64_t time = status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
      entries_.push_back({next->path(), time, status.st_blocks * S_BLKSIZE, true});
      bytes += entries_.back().bytes;
    }
    return bytes;
  }

  // Only a process that is removing an entry, or asking this, keeps out a shared lock.
  static bool is_idle(const EntryOnDisk& entry) try {
    if (entry.is_segment) return true;
    while (true) {
      if (const auto lock = FileLock::attempt(entry.path / lock_name, FileLock::Mode::exclusive))
        return lock->is_enforced();
      if (FileLock::attempt(entry.path / lock_name, FileLock::Mode::shared)) return false;
      std::this_thread::sleep_for(lock_pause);
    }
  } catch (const Error&) {
    return is_missing(entry.path);
  }

  static bool remove(const EntryOnDisk& entry) {
    if (entry.is_segment) return unlink(entry.path.c_str()) == 0 || errno == ENOENT;
    return is_idle(entry) && (CacheEntry::remove(entry.path, [](const auto&) { return true; }) ||
                              is_missing(entry.path));
  }

  std::vector<EntryOnDisk> entries_;
  std::int64_t left_ = 0;
  std::int64_t slack_ = 0;
};

}  // namespace

fs::path disk_cache_folder() {
  fs::path folder = variable_or_empty("HODCART_CACHE");
  if (folder.empty()) {
    // The XDG specification says to ignore a relative path.
    const fs::path given = variable_or_empty("XDG_CACHE_HOME");
    const fs::path home = variable_or_empty("HOME");
    if (!given.is_absolute() && home.empty()) fail_system("neither HODCART_CACHE nor HOME is set");
    folder = (given.is_absolute() ? given : home / ".cache") / "hodcart";
  }
  folder = fs::absolute(folder).lexically_normal();
  if (!folder.has_filename()) folder = folder.parent_path();
  make_folder(folder, S_IRWXU);
  return folder;
}

std::int64_t disk_cache_space() noexcept try {
  const CacheUse use;
  return std::max<std::int64_t>(use.left() + use.evictable(), 0);
} catch (const std::exception&) {
  return 0;
}

bool DiskQuota::take(std::int64_t bytes) {
  if (granted_.fetch_sub(bytes) >= bytes) return true;
  granted_ = 0;
  CacheUse use;
  use.evict_for(bytes);
  if (use.left() < bytes) return false;
  granted_ = use.share_after(bytes);
  return true;
}

FileLock::FileLock(Descriptor file, bool is_enforced)
    : file_(std::move(file)), is_enforced_(is_enforced), owner_(getpid()) {}

// Closing would not end the lock while the child of a fork has the file.
FileLock::~FileLock() {
  if (file_.is_open() && owner_ == getpid()) flock(file_.get(), LOCK_UN);
}

// NFS takes an exclusive lock only on a file that is open for writing.
std::optional<FileLock> FileLock::attempt(const fs::path& path, Mode mode) {
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, DEFFILEMODE));
  if (!file.is_open() && mode == Mode::shared && (errno == EACCES || errno == EROFS)) {
    file = Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  }
  if (!file.is_open()) fail_with_errno(printable(path.native()) + ": cannot open it");
  if (flock(file.get(), (mode == Mode::shared ? LOCK_SH : LOCK_EX) | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK) return std::nullopt;
    return FileLock(std::move(file), /*is_enforced=*/false);
  }
  // Whoever held it before may have removed it, and a lock on that file would exclude nobody.
  struct stat locked{};
  if (fstat(file.get(), &locked) != 0 || locked.st_ino != status_of(path).version.identity) {
    return std::nullopt;
  }
  return FileLock(std::move(file), /*is_enforced=*/true);
}

CacheEntry::CacheEntry(fs::path folder, bool is_private) : folder_(std::move(folder)) {
  while (true) {
    make_folder(folder_, is_private ? S_IRWXU : ACCESSPERMS);
    struct stat status{};
    if (is_private && lstat(folder_.c_str(), &status) == 0 && status.st_uid != geteuid()) {
      fail_system(printable(folder_.native()),
                  ": it belongs to another user; set HODCART_CACHE to a folder of your own");
    }
    try {
      lock_ = FileLock::attempt(folder_ / lock_name, FileLock::Mode::shared);
    } catch (const Error&) {
      if (!is_missing(folder_)) throw;
    }
    if (lock_) break;
    std::this_thread::sleep_for(lock_pause);  // Another process is removing it.
  }
  utimensat(AT_FDCWD, (folder_ / lock_name).c_str(), nullptr, 0);  // Eviction goes by this time.
}

bool CacheEntry::remove(const fs::path& folder, const NameTest& is_own) noexcept try {
  const auto lock = FileLock::attempt(folder / lock_name, FileLock::Mode::exclusive);
  if (!lock || !lock->is_enforced()) return false;
  remove_files(folder, [&](const std::string& name) { return name != lock_name && is_own(name); });
  unlink((folder / lock_name).c_str());
  rmdir(folder.c_str());
  return true;
} catch (const std::exception&) {
  return false;
}

void CacheEntry::remove_files(const fs::path& folder, const NameTest& is_own) noexcept try {
  for (const FolderEntry& entry : list_folder(folder)) {
    const fs::path path = folder / entry.name;
    if (entry.is_folder && !fs::is_symlink(path)) {
      remove_files(path, is_own);
    } else if (is_own(entry.name)) {
      unlink(path.c_str());
    }
  }
  rmdir(folder.c_str());
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): another has removed it.
}

}  // namespace hodcart::detail
