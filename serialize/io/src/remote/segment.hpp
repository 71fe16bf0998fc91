#pragma once

// The cache has an object in segments, each a sparse file: a checksum for each page, and then the
// pages. A page counts only if it matches its checksum, so neither a kill nor damage needs mending.
// Whoever fetches pages locks them, and the system ends that lock with its process.

#include <hodcart/detail/descriptor.hpp>

#include "object.hpp"

namespace hodcart::detail::remote {

inline constexpr std::int64_t segment_pages = 2048;

/// Every range of pages here lies in this segment.
class Segment {
 public:
  /// The one with that page. Null if it is missing and not to be made, or the disk refuses.
  static std::shared_ptr<Segment> open(const RemoteObject& object, std::int64_t page, bool makes);
  /// The object must outlive it.
  Segment(const RemoteObject& object, Descriptor file) : object_(object), file_(std::move(file)) {}
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  /// The runs that have no checksum.
  [[nodiscard]] std::vector<Pages> missing(Pages pages) const;
  /// Reads the pages that are sound, and gives the runs of the others.
  [[nodiscard]] std::vector<Pages> read(Pages pages, char* into) const;
  /// It does nothing if the cache has no space.
  void write(Pages pages, std::string_view bytes) const;
  /// False if another is fetching some of them. The lock ends with this object.
  [[nodiscard]] bool try_lock(Pages pages);

 private:
  [[nodiscard]] std::vector<std::uint64_t> checksums(Pages pages) const;
  [[nodiscard]] std::uint64_t checksum_of(std::int64_t page, const char* bytes) const;

  const RemoteObject& object_;
  Descriptor file_;
  bool is_locked_ = false;
};

}  // namespace hodcart::detail::remote
