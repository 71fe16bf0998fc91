#include "remote_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <hodcart/detail/disk_cache.hpp>
#include <hodcart/detail/hashing.hpp>
#include <hodcart/detail/remote.hpp>
#include <thread>

#include "fetcher.hpp"
#include "segment.hpp"

namespace hodcart::detail::remote {
namespace {

class RemoteFile final : public OpenFile {
 public:
  explicit RemoteFile(std::shared_ptr<RemoteObject> object)
      : object_(std::move(object)), version_(file_version_of(object_->store, object_->version)) {}

  [[nodiscard]] const FileVersion& version() const override { return version_; }
  // Every request asks for this version, and the cache has no other under its name.
  [[nodiscard]] bool is_current() const override { return true; }
  [[nodiscard]] std::shared_ptr<RemoteObject> remote() const override { return object_; }

  void read(std::int64_t offset, std::span<char> into) const override {
    if (std::ssize(into) > version_.size - offset) fail_damaged("it is cut short");
    const auto [from, end] = object_->note_read(offset, std::ssize(into), most_read_ahead());
    want_pages_soon(object_, object_->pages_for(from, end - from));
    std::int64_t wanted_until = offset;
    while (!into.empty()) {
      const std::int64_t part = std::min(std::ssize(into), part_bytes - offset % part_bytes);
      read_part(offset, into.first(part), [&] {
        // The rest of a long read is fetched in parallel.
        const std::int64_t start = std::max(wanted_until, offset + part);
        wanted_until = offset + std::min(std::ssize(into), most_read_ahead());
        want_pages_soon(object_, object_->pages_for(start, wanted_until - start));
      });
      offset += part;
      into = into.subspan(part);
    }
  }

  // The copy is followed by its checksum, and is shared by all processes.
  [[nodiscard]] const Descriptor& local_copy() const override {
    if (has_copy_.load()) return copy_;
    CacheEntry entry(disk_cache_folder() / concat(CacheEntry::prefix, "copy-", object_->name),
                     /*is_private=*/true);
    const std::filesystem::path path = entry.folder() / "bytes";
    std::optional<FileLock> writing;
    while (!(writing =
                 FileLock::attempt(entry.folder() / "writing.lock", FileLock::Mode::exclusive))) {
      WaitsEndWhen::check();
      std::this_thread::sleep_for(WaitsEndWhen::interval);
    }
    if (has_copy_.load()) return copy_;
    Descriptor copy(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!copy.is_open() || !is_sound(copy)) copy = write_copy(path);
    std::call_once(is_kept_, [&] {
      entry_.emplace(std::move(entry));
      copy_ = std::move(copy);
      has_copy_ = true;
    });
    return copy_;
  }

 private:
  static constexpr std::int64_t part_bytes = 1 << 20;

  /// It lies in one segment. `on_miss` runs before any wait.
  template <class OnMiss>
  void read_part(std::int64_t offset, std::span<char> into, OnMiss on_miss) const {
    const Pages pages = Pages::around(offset, std::ssize(into));
    if (const auto segment = Segment::open(*object_, pages.first, /*makes=*/false)) {
      thread_local const auto buffer = std::make_unique_for_overwrite<char[]>(part_bytes);
      if (segment->read(pages, buffer.get()).empty())
        return void(std::copy_n(&buffer[offset % page_bytes], into.size(), into.data()));
    }
    on_miss();
    const Pages fetched = object_->pages_for(offset, std::ssize(into));
    try {
      fetch_pages(object_, fetched)
          .copy(into.data(), into.size(), offset - fetched.first * page_bytes);
    } catch (const Error& error) {
      // Whatever the store says now is no fault of an example's.
      if (error.kind() == ErrorKind::changed) throw;
      fail_system(error.what());
    }
  }

  /// Calls `fill` for each part of the file, and gives the checksum of what that put there.
  template <class Fill>
  [[nodiscard]] std::uint64_t checksum_of_parts(Fill fill) const {
    Hasher hasher;
    std::string part;
    for (std::int64_t offset = 0; offset < version_.size; offset += part_bytes) {
      part.resize(std::min(part_bytes, version_.size - offset));
      fill(offset, part);
      hasher.add(part);
    }
    return hasher.add(object_->name).value();
  }

  [[nodiscard]] bool is_sound(const Descriptor& copy) const try {
    std::uint64_t stored = 0;
    read_exactly(copy, version_.size, reinterpret_cast<char*>(&stored), sizeof(stored));
    return stored == checksum_of_parts([&](std::int64_t offset, std::string& part) {
             read_exactly(copy, offset, part.data(), part.size());
           });
  } catch (const Error&) {
    return false;
  }

  [[nodiscard]] Descriptor write_copy(const std::filesystem::path& path) const {
    unlink(path.c_str());  // Another process may have mapped it.
    if (version_.size > disk_cache_space()) {
      fail_system("it is read from a whole copy, of ", version_.size,
                  " bytes, for which the disk cache has no space; see HODCART_CACHE_BYTES");
    }
    check_file_size(version_.size + sizeof(std::uint64_t), file_size_limit(), "cannot copy it");
    Descriptor copy(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (!copy.is_open()) fail_system("cannot copy it into the disk cache");
    DiskQuota quota;
    const std::uint64_t checksum = checksum_of_parts([&](std::int64_t offset, std::string& part) {
      read(offset, part);
      if (!quota.take(std::ssize(part)))
        fail_system("the disk cache has filled while it was copied");
      write_exactly(copy, offset, part);
    });
    write_exactly(copy, version_.size,
                  {reinterpret_cast<const char*>(&checksum), sizeof(checksum)});
    return copy;
  }

  const std::shared_ptr<RemoteObject> object_;
  const FileVersion version_;
  mutable std::once_flag is_kept_;
  mutable std::atomic<bool> has_copy_ = false;
  mutable std::optional<CacheEntry> entry_;  // Both are set once.
  mutable Descriptor copy_;
};

}  // namespace

FileVersion file_version_of(const Store& store, const ObjectVersion& version) {
  // On the web, one tag may stand for several files, which their queries tell apart.
  const Hasher hasher = Hasher().add(version.tag, store.has_folders() ? "" : store.identity());
  return {version.size, static_cast<std::int64_t>(hasher.value() | 1U)};
}

std::unique_ptr<const OpenFile> open_object(std::shared_ptr<RemoteObject> object) {
  return std::make_unique<RemoteFile>(std::move(object));
}

std::int64_t most_read_ahead() {
  static const std::int64_t most = std::min<std::int64_t>(Fetching::most_bytes_ahead(), 64 << 20);
  return most;
}

}  // namespace hodcart::detail::remote
