#include <sys/mman.h>

#include <algorithm>
#include <ctime>
#include <hodcart/detail/remote.hpp>

#include "open_files.hpp"

namespace hodcart {
namespace detail {
namespace {

constinit std::atomic<std::int64_t> rechecks = 0;

[[noreturn]] void refuse_changed() {
  fail_changed("it has been changed, replaced or removed since the dataset opened it");
}

/// It differs after each tick of the coarse clock, and after each `recheck_files`.
std::int64_t moment() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec + rechecks.load(std::memory_order_relaxed);
}

}  // namespace

class FileState {
 public:
  explicit FileState(const std::string& given) : path(absolute_path(given)) {
    // Opening alone takes the version that a store last named, however long ago that was.
    if (is_address(path.native())) static_cast<void>(version_or_none(path));
    std::unique_ptr<const OpenFile> file = open_file(path);
    version = file->version();
    remote = file->remote();
    remote ? void(always_open_ = std::move(file)) : slot_.keep(std::move(file));
  }
  FileState(const FileState&) = delete;
  FileState& operator=(const FileState&) = delete;
  ~FileState() {
    if (void* first = mapping_.load()) munmap(first, version.size);
  }

  // The look comes after the read, so that no byte of another version is ever given out.
  void read(std::int64_t offset, std::span<char> into) {
    with_open_file([&](const OpenFile& file) {
      file.read(offset, into);
      if (!file.is_current()) refuse_changed();
    });
  }

  std::string_view map() {
    if (version.size > 0 && mapping_.load() == nullptr) {
      with_open_file([&](const OpenFile& file) {
        void* first =
            mmap(nullptr, version.size, PROT_READ, MAP_SHARED, file.local_copy().get(), 0);
        if (first == MAP_FAILED) fail_with_errno("cannot map it");
        void* none = nullptr;
        if (!mapping_.compare_exchange_strong(none, first)) munmap(first, version.size);
      });
    }
    return {static_cast<const char*>(mapping_.load()), static_cast<std::size_t>(version.size)};
  }

  const std::filesystem::path path;
  FileVersion version;
  std::shared_ptr<RemoteObject> remote;
  std::atomic<std::int64_t> checked_at = 0;

 private:
  template <class Action>
  void with_open_file(Action action) {
    if (always_open_) return action(*always_open_);
    if (const OpenFileSlot::Use use(slot_); use.file() != nullptr) return action(*use.file());
    std::unique_ptr<const OpenFile> file = reopen();
    action(*file);
    slot_.keep(std::move(file));
  }

  [[nodiscard]] std::unique_ptr<const OpenFile> reopen() const {
    try {
      std::unique_ptr<const OpenFile> file = open_file(path.native());
      if (file->version() == version) return file;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::system) throw;
    }
    refuse_changed();
  }

  OpenFileSlot slot_;
  std::unique_ptr<const OpenFile> always_open_;  // One in a store, which needs no descriptor.
  std::atomic<void*> mapping_ = nullptr;
};

void recheck_files() { rechecks.fetch_add(1, std::memory_order_relaxed); }

// What a store gives is checked request by request.
void check_now(const File& file) {
  if (file.remote()) return;
  naming_file(file, [&] {
    if (status_of(file.path().native()).version != file.version()) refuse_changed();
  });
}

}  // namespace detail

File::File(const std::filesystem::path& path)
    : state_(detail::naming([&] { return detail::public_path(path); },
                            [&] { return std::make_shared<detail::FileState>(path); })) {}

const std::filesystem::path& File::path() const { return state_->path; }
std::int64_t File::size() const { return state_->version.size; }
const detail::FileVersion& File::version() const { return state_->version; }

const std::shared_ptr<detail::RemoteObject>& File::remote() const { return state_->remote; }

void File::read(std::int64_t offset, std::span<char> into) const {
  if (offset < 0 || std::ssize(into) > size() - offset) {
    detail::refuse_file(*this, ErrorKind::damaged, "it is cut short or damaged: ", into.size(),
                        " bytes should follow byte ", offset, ", but it ends at ", size());
  }
  detail::naming_file(*this, [&] { state_->read(offset, into); });
}

std::string File::read(std::int64_t offset, std::int64_t bytes) const {
  if (offset < 0 || bytes < 0) {
    detail::refuse_file(*this, ErrorKind::argument, "cannot read ", bytes, " bytes at ", offset);
  }
  offset = std::min(offset, size());
  std::string text(std::min(bytes, size() - offset), '\0');
  read(offset, text);
  return text;
}

std::string_view File::map() const {
  return detail::naming_file(*this, [&] { return state_->map(); });
}

void File::check() const {
  const std::int64_t now = detail::moment();
  if (state_->checked_at.load(std::memory_order_relaxed) == now) return;
  detail::check_now(*this);
  state_->checked_at.store(now, std::memory_order_relaxed);
}

}  // namespace hodcart
