#pragma once

#include <c10/util/FunctionRef.h>

#include <atomic>
#include <filesystem>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/row_access.hpp>
#include <hodcart/image.hpp>

#include "cache.hpp"

namespace hodcart::detail {

/// One dataset's way from files' bytes to rows, with its cache. Any thread may use it.
class ImageReader {
 public:
  using Fetch = c10::function_ref<std::string_view()>;

  /// Throws Error for a bad option.
  ImageReader(ImageOptions chosen, std::int64_t examples);

  /// The image of `row.index()`, whose file must not change. It is fetched only if it is needed.
  Geometry fill(Fetch fetch, Row& row, std::size_t field) const;
  /// The same for bytes that an index may not always have.
  Geometry fill_any(std::string_view bytes, Row& row, std::size_t field) const;
  void fill_mask(Fetch fetch, const Geometry& geometry, Row& row, std::size_t field) const;

  /// A user's step of `augment` may read what changes between loops.
  [[nodiscard]] bool is_constant() const;

  /// For a stored pass: the options, or nothing if `augment` has steps, which only the build tells.
  [[nodiscard]] std::string version() const;
  void add_provenance(Provenance& provenance) const;

  const ImageOptions options;

 private:
  using Contents = std::pair<std::string_view, std::uint64_t>;  // With their digest.

  [[nodiscard]] std::atomic<std::uint64_t>& digest_at(std::int64_t index) const {
    return digests_[static_cast<std::size_t>(index) % digests_.size()];
  }
  Geometry fill_keyed(std::uint64_t key, c10::function_ref<Contents()> contents, Row& row,
                      std::size_t field) const;

  /// Of each example's file when it last decoded without damage, or 0.
  mutable std::vector<std::atomic<std::uint64_t>> digests_;
  mutable ImageCache cache_;
};

inline constexpr std::int64_t largest_image_file = std::int64_t{2} << 30;
/// Both throw Error with the path. The second returns a view of `bytes`.
void read_image_file(const std::string& path,
                     c10::function_ref<std::span<char>(std::int64_t size)> allocate);
std::string_view read_image_file(const std::string& path, std::string& bytes);

/// Numbered images have the same `names` in any order, so a few of the files count too.
FileFingerprint fingerprint_of_images(const std::string& names, std::int64_t count,
                                      c10::function_ref<std::string(std::int64_t)> path_at);

}  // namespace hodcart::detail
