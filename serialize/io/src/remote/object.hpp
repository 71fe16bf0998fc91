#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "store.hpp"

namespace hodcart::detail {
namespace remote {

/// The cache keeps, checks and locks a file in pages of this size.
inline constexpr std::int64_t page_bytes = 16 << 10;

struct Pages {
  /// Those that hold these bytes.
  static Pages around(std::int64_t offset, std::int64_t bytes) {
    return {offset / page_bytes, (offset + bytes + page_bytes - 1) / page_bytes};
  }
  [[nodiscard]] std::int64_t size() const { return end - first; }

  std::int64_t first = 0;
  std::int64_t end = 0;
};

}  // namespace remote

/// One version of a file in a store. Any thread may use it.
class RemoteObject {
 public:
  RemoteObject(remote::Store& own_store, std::string own_key, remote::ObjectVersion own_version);

  [[nodiscard]] std::int64_t bytes_in(remote::Pages pages) const {
    return std::min(pages.end * remote::page_bytes, version.size) -
           pages.first * remote::page_bytes;
  }
  /// The pages to fetch for these bytes, which may lie past its end.
  [[nodiscard]] remote::Pages pages_for(std::int64_t offset, std::int64_t bytes) const;
  /// Notes a read. If it continues others, gives the bytes to fetch ahead of it, from and up to.
  std::pair<std::int64_t, std::int64_t> note_read(std::int64_t offset, std::int64_t bytes,
                                                  std::int64_t most_ahead);

  remote::Store& store;
  const std::string key;
  const remote::ObjectVersion version;
  /// Its name in the cache, which tells nothing of its address.
  const std::string name;
  std::atomic<bool> reads_ahead = true;
  std::atomic<bool> is_read_by_example = false;

 private:
  struct Stream {
    std::int64_t start = 0;
    std::int64_t end = 0;
    std::int64_t fetched = 0;
    int reads = 0;
  };

  // A lock that a fork leaves taken only stops the reading ahead.
  std::mutex mutex_;
  std::array<Stream, 4> streams_{};  // Guarded by mutex_. The latest is first.
};

}  // namespace hodcart::detail
