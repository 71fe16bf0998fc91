#include "reader.hpp"

#include <boost/container_hash/hash.hpp>
#include <hodcart/detail/content_digest.hpp>
#include <hodcart/detail/descriptor.hpp>

#include "../augment/canvas.hpp"
#include "../decode/open.hpp"
#include "../pipeline.hpp"
#include "../targets.hpp"

namespace hodcart::detail {
namespace {

// Past this, examples share digests, and some are checked to their ends again.
constexpr std::int64_t most_digests = 1 << 24;

std::uint64_t content_digest(std::string_view bytes) { return boost::hash_value(bytes) | 1; }

}  // namespace

std::string read_bytes(const std::filesystem::path& path) {
  const auto [file, size] = open_for_reading(path);
  if (size > largest_picture_file) fail("it is larger than 2 GiB");
  std::string bytes(size, '\0');
  read_exactly(file, 0, bytes.data(), bytes.size());
  return bytes;
}

FileFingerprint fingerprint_of_pictures(const std::string& names, std::int64_t count,
                                        c10::function_ref<std::string(std::int64_t)> path_at) {
  return {names, concat(names, " that hold ", digest_of_sampled_files(count, path_at))};
}

PictureReader::PictureReader(ImageOptions chosen, std::int64_t examples)
    : options(std::move(chosen)),
      digests_(std::clamp<std::int64_t>(examples, 1, most_digests)),
      cache_(options.cache_bytes) {
  static_cast<void>(image_field(options));
}

bool PictureReader::is_constant() const {
  return std::ranges::none_of(options.augment, AugmentAccess::is_users);
}

Geometry PictureReader::fill(Fetch fetch, Row& row, std::size_t field) const {
  std::string bytes;
  const auto contents = [&] {
    const std::uint64_t digest = content_digest(bytes = fetch());
    const std::uint64_t before =
        std::ssize(digests_) < most_digests ? digest_at(row.index()).load() : 0;
    if (before != 0 && before != digest) fail("it has changed since it was first read");
    return Contents(bytes, digest);
  };
  return fill_keyed(row.index(), contents, row, field);
}

Geometry PictureReader::fill_any(std::string_view bytes, Row& row, std::size_t field) const {
  const std::uint64_t digest = content_digest(bytes);
  return fill_keyed(digest, [&] { return Contents(bytes, digest); }, row, field);
}

Geometry PictureReader::fill_keyed(std::uint64_t key, c10::function_ref<Contents()> contents,
                                   Row& row, std::size_t field) const {
  std::unique_ptr<Picture> picture;
  std::uint64_t digest = 0;
  const auto opened = [&]() -> Picture& {
    if (picture) return *picture;
    const Contents file = contents();
    picture = open_picture(file.first, options.max_pixels);
    picture->is_known_whole = digest_at(row.index()) == (digest = file.second);
    return *picture;
  };
  const std::optional<Header> known = cache_.header(key);
  const Header header = known ? *known : opened().header;
  const auto source = [&](Range columns, Range rows, int shrink) {
    if (auto cached = cache_.pixels(key, shrink)) return *cached;
    if (opened().header.width != header.width || picture->header.height != header.height ||
        picture->header.can_shrink != header.can_shrink) {
      fail("it has changed since it was first read");
    }
    if (!cache_.has_room(header, shrink)) return picture->decode(columns, rows, shrink);
    Pixels whole = picture->decode({0, shrunk(header.width, shrink)},
                                   {0, shrunk(header.height, shrink)}, shrink);
    cache_.add(key, header, shrink, whole);
    return whole;
  };
  Geometry geometry = fill_image(header, source, options, row, field);
  if (picture) digest_at(row.index()) = digest;
  return geometry;
}

void PictureReader::fill_mask(Fetch fetch, const Geometry& geometry, Row& row,
                              std::size_t field) const {
  std::shared_ptr<const Mask> mask = cache_.mask(row.index());
  if (!mask)
    cache_.add(row.index(),
               mask = std::make_shared<const Mask>(read_png_mask(fetch(), options.max_pixels)));
  detail::fill_mask(*mask, geometry.moves(), row, field);
}

}  // namespace hodcart::detail
