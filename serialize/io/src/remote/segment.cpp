#include "segment.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <hodcart/detail/disk_cache.hpp>
#include <hodcart/detail/hashing.hpp>

namespace hodcart::detail::remote {
namespace {

constexpr std::int64_t checksum_bytes = sizeof(std::uint64_t);

off_t checksum_offset(std::int64_t page) { return page % segment_pages * checksum_bytes; }
off_t page_offset(std::int64_t page) {
  return segment_pages * checksum_bytes + page % segment_pages * page_bytes;
}

template <class IsMissing>
std::vector<Pages> runs_where(Pages pages, IsMissing is_missing) {
  std::vector<Pages> runs;
  for (std::int64_t page = pages.first; page < pages.end; ++page) {
    if (!is_missing(page)) continue;
    if (runs.empty() || runs.back().end != page) runs.push_back({page, page});
    ++runs.back().end;
  }
  return runs;
}

/// Whether the cache has lately had no space. To find that out takes a look at all of it.
class Refusal {
 public:
  void note() { until_ = std::chrono::steady_clock::now() + std::chrono::seconds(5); }
  [[nodiscard]] bool stands() const { return std::chrono::steady_clock::now() < until_; }

 private:
  std::chrono::steady_clock::time_point until_{};
};
constinit Refusal lack_of_space;  // Only the thread of the requests writes segments.

/// Empty, if there can be no cache.
const std::string& segment_folder() {
  static const std::string& folder = *new std::string([]() -> std::string {
    try {
      return disk_cache_folder() / segment_folder_name;
    } catch (const Error& error) {
      log_line(error.what(), "; nothing is fetched ahead without a disk cache");
      return {};
    }
  }());
  return folder;
}

}  // namespace

std::shared_ptr<Segment> Segment::open(const RemoteObject& object, std::int64_t page, bool makes) {
  if (segment_folder().empty() || (makes && lack_of_space.stands())) return nullptr;
  const std::string path =
      segment_folder() + '/' + object.name + '-' + std::to_string(page / segment_pages);
  const int flags = O_CLOEXEC | O_NOFOLLOW | (makes ? O_RDWR | O_CREAT : O_RDONLY);
  Descriptor file(::open(path.c_str(), flags, S_IRUSR | S_IWUSR));
  if (!file.is_open() && makes && errno == ENOENT) {
    std::error_code ignored;
    std::filesystem::create_directories(std::filesystem::path(segment_folder()).parent_path(),
                                        ignored);
    mkdir(segment_folder().c_str(), S_IRWXU);
    file = Descriptor(::open(path.c_str(), flags, S_IRUSR | S_IWUSR));
  }
  return file.is_open() ? std::make_shared<Segment>(object, std::move(file)) : nullptr;
}

// Closing would not end the lock while the child of a fork has the file.
Segment::~Segment() {
  struct flock all{};
  all.l_type = F_UNLCK;
  if (is_locked_) fcntl(file_.get(), F_OFD_SETLK, &all);
}

bool Segment::try_lock(Pages pages) {
  struct flock lock{};
  lock.l_type = F_WRLCK;
  lock.l_start = page_offset(pages.first);
  lock.l_len = pages.size() * page_bytes;
  is_locked_ = fcntl(file_.get(), F_OFD_SETLK, &lock) == 0;
  return is_locked_ || (errno != EAGAIN && errno != EACCES);
}

std::uint64_t Segment::checksum_of(std::int64_t page, const char* bytes) const {
  const auto size = static_cast<std::size_t>(object_.bytes_in({page, page + 1}));
  return (hash_of({bytes, size}) + hash_of(object_.name, page)) | 1U;
}

std::vector<std::uint64_t> Segment::checksums(Pages pages) const {
  std::vector<std::uint64_t> sums(pages.size());
  if (pread(file_.get(), sums.data(), pages.size() * checksum_bytes, checksum_offset(pages.first)) <
      0)
    std::ranges::fill(sums, 0);
  return sums;
}

std::vector<Pages> Segment::missing(Pages pages) const {
  const std::vector<std::uint64_t> sums = checksums(pages);
  return runs_where(pages, [&](std::int64_t page) { return sums[page - pages.first] == 0; });
}

std::vector<Pages> Segment::read(Pages pages, char* into) const {
  constexpr std::int64_t pages_between_touches = 64;
  const std::vector<std::uint64_t> sums = checksums(pages);
  if (std::ranges::count(sums, 0) == pages.size()) return {pages};
  const std::int64_t got =
      pread(file_.get(), into, object_.bytes_in(pages), page_offset(pages.first));
  if (pages.first / pages_between_touches != pages.end / pages_between_touches || pages.first == 0)
    futimens(file_.get(), nullptr);  // Eviction goes by this time.
  return runs_where(pages, [&](std::int64_t page) {
    const std::int64_t i = page - pages.first;
    return sums[i] == 0 || got < object_.bytes_in({pages.first, page + 1}) ||
           sums[i] != checksum_of(page, into + i * page_bytes);
  });
}

void Segment::write(Pages pages, std::string_view bytes) const try {
  static auto* const quota = new DiskQuota;
  const std::uint64_t end = page_offset(pages.first) + bytes.size();
  if (end > file_size_limit() || lack_of_space.stands()) return;
  if (!quota->take(pages.size() * page_bytes)) return lack_of_space.note();
  std::vector<std::uint64_t> sums;
  for (std::int64_t page = pages.first; page < pages.end; ++page)
    sums.push_back(checksum_of(page, &bytes[(page - pages.first) * page_bytes]));
  write_exactly(file_, page_offset(pages.first), bytes);
  write_exactly(file_, checksum_offset(pages.first),
                {reinterpret_cast<const char*>(sums.data()), sums.size() * checksum_bytes});
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): they can be fetched again.
}

}  // namespace hodcart::detail::remote
