// Unnamed files, of which each takes the bytes of many callers and is closed when all are gone.
// Bytes are only ever added, so what the child of a fork inherits stays as it is.

#include <fcntl.h>
#include <sys/stat.h>

#include <hodcart/detail/disk_cache.hpp>
#include <hodcart/detail/fork_safe_mutex.hpp>

namespace hodcart::detail {
namespace {

constinit std::atomic<std::int64_t> spilled_bytes = 0;

Descriptor unnamed_file(const std::filesystem::path& folder) {
  Descriptor file(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (file.is_open()) return file;
  // NFS has no O_TMPFILE.
  std::string name = folder / "unnamed-XXXXXX";
  file = Descriptor(mkostemp(name.data(), O_CLOEXEC));
  if (!file.is_open()) fail_with_errno(printable(folder.native()) + ": cannot write to it");
  unlink(name.c_str());
  return file;
}

}  // namespace

class SpillFile {
 public:
  // Files grow with the total, so that a terabyte takes about a hundred descriptors.
  SpillFile()
      : file(unnamed_file(disk_cache_folder())),
        capacity_(std::min<std::uint64_t>(std::max<std::int64_t>(spilled_bytes / 16, 64 << 20),
                                          file_size_limit())) {}
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile() { spilled_bytes -= size_; }

  /// Where the bytes start. An empty file takes any number.
  std::optional<std::int64_t> extend(std::int64_t bytes) {
    if (writer_ != getpid() || (size_ > 0 && bytes > capacity_ - size_)) return std::nullopt;
    spilled_bytes += bytes;
    return std::exchange(size_, size_ + bytes);
  }

  const Descriptor file;
  DiskQuota quota;

 private:
  const pid_t writer_ = getpid();
  const std::int64_t capacity_;
  std::int64_t size_ = 0;
};

std::optional<SpilledBytes> SpilledBytes::allocate(std::int64_t bytes) {
  struct Newest {
    ForkSafeMutex mutex;  // It also guards the size of every file.
    std::weak_ptr<SpillFile> file;
  };
  static auto* const newest = new Newest;

  if (std::cmp_greater(bytes, file_size_limit())) return std::nullopt;
  std::shared_ptr<SpillFile> file;
  if (const std::lock_guard lock(newest->mutex); !newest->file.expired())
    file = newest->file.lock();
  if (!file) file = std::make_shared<SpillFile>();
  if (!file->quota.take(bytes)) return std::nullopt;
  while (true) {
    {
      const std::lock_guard lock(newest->mutex);
      if (const std::optional<std::int64_t> start = file->extend(bytes)) {
        newest->file = file;
        return SpilledBytes(file, *start);
      }
    }
    file = std::make_shared<SpillFile>();
  }
}

std::int64_t SpilledBytes::total() { return spilled_bytes; }

void SpilledBytes::write(std::int64_t offset, std::string_view bytes) const {
  write_exactly(file_->file, start_ + offset, bytes);
}

void SpilledBytes::read(std::int64_t offset, std::span<char> into) const {
  try {
    read_exactly(file_->file, start_ + offset, into.data(), into.size());
  } catch (const Error& error) {
    fail_system("a file of the disk cache has failed: ", error.what());
  }
}

}  // namespace hodcart::detail
