#include "io/input.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <csignal>

namespace hodcart::detail {
namespace {

/// Linux's read lease. It needs a local file of the user's own that nobody has open for writing.
class ReadLease {
 public:
  explicit ReadLease(const Descriptor& file) : file_(fcntl(file.get(), F_DUPFD_CLOEXEC, 0)) {
    // A writer's arrival is signalled until the owner is cleared, and SIGURG is ignored by default.
    is_held_ =
        fcntl(file_.get(), F_SETSIG, SIGURG) == 0 && fcntl(file_.get(), F_SETLEASE, F_RDLCK) == 0;
    fcntl(file_.get(), F_SETOWN, 0);
  }
  ReadLease(const ReadLease&) = delete;
  ReadLease& operator=(const ReadLease&) = delete;
  // Closing would not end it while the child of a fork has the file.
  ~ReadLease() {
    if (is_held_) fcntl(file_.get(), F_SETLEASE, F_UNLCK);
  }

  [[nodiscard]] bool is_held() const { return is_held_; }

 private:
  Descriptor file_;
  bool is_held_ = false;
};

char* map_privately(const Descriptor& file, std::uint64_t bytes) {
  // Without MAP_NORESERVE, a writable mapping may not be larger than memory.
  void* first =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.get(), 0);
  return first == MAP_FAILED ? nullptr : static_cast<char*>(first);
}

// A disk's failure is then an error, where touching the page would be a signal.
void fault_in(char* first, std::size_t bytes) {
  constexpr int populate_read = 22;  // MADV_POPULATE_READ, which Linux before 5.14 calls invalid.
  const std::size_t into_page = reinterpret_cast<std::uintptr_t>(first) % getpagesize();
  if (madvise(first - into_page, into_page + bytes, populate_read) == 0 || errno == EINVAL) return;
  if (errno == EFAULT) errno = EIO;
  fail_with_errno("cannot read it");
}

}  // namespace

Input::Input(const std::filesystem::path& path, bool is_sparing)
    : file_(open_file(path)),
      size_(file_->version().size),
      least_read_(is_sparing ? 2 << 10 : 64 << 10) {}

void Input::narrow(std::uint64_t offset, std::uint64_t bytes) {
  seek(offset);
  require(bytes);
  start_ = std::exchange(position_, 0);
  size_ = bytes;
}

void Input::cut_short(std::uint64_t needed) const {
  fail_damaged("it is cut short or damaged: ", needed, " bytes should follow byte ", position_,
               ", but it ends at ", size_);
}

void Input::seek(std::uint64_t position) {
  if (position > size_) {
    fail_damaged("it is cut short or damaged: it refers to byte ", position, ", but ends at ",
                 size_);
  }
  position_ = position;
}

void Input::fill(std::uint64_t bytes) {
  require(bytes);
  const std::size_t length = std::min(left(), std::max<std::uint64_t>(bytes, least_read_));
  window_ = {};
  if (buffer_.size() < length) buffer_.resize(length);
  file_->read(start_ + position_, {buffer_.data(), length});
  window_ = {buffer_.data(), length};
  window_start_ = position_;
}

std::string_view Input::line() {
  for (std::uint64_t length = 64;; length *= 2) {
    const std::string_view next = peek(length);
    if (const std::size_t end = next.find('\n'); end != std::string_view::npos) {
      position_ += end + 1;
      return next.substr(0, end);
    }
    if (next.size() < length) cut_short(next.size() + 1);
  }
}

void Input::read(char* into, std::size_t bytes) {
  if (bytes == 0) return;
  if (!is_file() || bytes < least_read_ / 4) {
    std::memcpy(into, take(bytes).data(), bytes);
    return;
  }
  require(bytes);
  file_->read(start_ + position_, {into, bytes});
  position_ += bytes;
}

void Input::read_ahead(std::uint64_t offset, char* into, std::size_t bytes) const {
  if (mapping_ && into == mapping_.get() + position_ + offset) return fault_in(into, bytes);
  if (is_file()) return file_->read(start_ + position_ + offset, {into, bytes});
  window_.copy(into, bytes, position_ + offset);
}

const std::shared_ptr<char>& Input::mapping() {
  if (mapping_ || !is_file()) return mapping_;
  char* first = map_privately(file_->local_copy(), start_ + size_);
  if (first == nullptr) fail_with_errno("cannot map it");
  mapping_.reset(first + start_, [first, bytes = start_ + size_](char*) { munmap(first, bytes); });
  return mapping_;
}

bool Input::hold_mapped() {
  if (file_->remote()) return false;
  const Descriptor& file = file_->local_copy();
  auto lease = std::make_shared<ReadLease>(file);
  struct stat status{};
  if (!lease->is_held() || fstat(file.get(), &status) != 0) return false;
  char* first = std::cmp_equal(status.st_size, size_) ? map_privately(file, size_) : nullptr;
  if (first == nullptr) return false;
  mapping_.reset(first, [bytes = size_, lease](char* start) { munmap(start, bytes); });
  return true;
}

}  // namespace hodcart::detail
