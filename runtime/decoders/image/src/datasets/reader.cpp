#include "reader.hpp"

#include <boost/container_hash/hash.hpp>
#include <hodcart/detail/file_list.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/provenance.hpp>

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

void read_image_file(const std::string& path,
                     c10::function_ref<std::span<char>(std::int64_t)> allocate) {
  read_whole_file(path, [&](std::int64_t size) {
    if (size > largest_image_file) fail_unsupported("it is larger than 2 GiB");
    return allocate(size);
  });
}

std::string_view read_image_file(const std::string& path, std::string& bytes) {
  read_image_file(path, [&](std::int64_t size) {
    bytes.resize(size);
    return std::span(bytes);
  });
  return bytes;
}

FileFingerprint fingerprint_of_images(const std::string& names, std::int64_t count,
                                      c10::function_ref<std::string(std::int64_t)> path_at) {
  return {names, concat(names, " that hold ", digest_of_sampled_files(count, path_at))};
}

ImageReader::ImageReader(ImageOptions chosen, std::int64_t examples)
    : options(std::move(chosen)),
      digests_(std::clamp<std::int64_t>(examples, 1, most_digests)),
      cache_(options.cache_bytes) {
  static_cast<void>(image_field(options));
}

bool ImageReader::is_constant() const {
  return std::ranges::none_of(options.augment, AugmentAccess::is_users);
}

std::string ImageReader::version() const {
  // The bindings stop compiling when an option is added, and so none is forgotten.
  const auto& [size, crop, flip, mean, deviation, dtype, channels_last, scale, ratio,
               center_fraction, exif_orientation, scaled_decode, max_pixels, cache_bytes, channels,
               vertical_flip, short_side, padding, fill_levels, mask_fill, upright_targets,
               augment] = options;
  if (!augment.empty()) return {};
  return Hasher()
      .add(size.height, size.width, crop, flip, mean, deviation, dtype, channels_last, scale, ratio,
           center_fraction, exif_orientation, scaled_decode, max_pixels, channels, vertical_flip,
           short_side, padding, fill_levels, mask_fill, upright_targets)
      .text();
}

void ImageReader::add_provenance(Provenance& provenance) const {
  if (version().empty()) provenance.add_user_code(typeid(Augment));
  provenance.recipe.add(version());
}

Geometry ImageReader::fill(Fetch fetch, Row& row, std::size_t field) const {
  const auto contents = [&] {
    const std::string_view bytes = fetch();
    const std::uint64_t digest = content_digest(bytes);
    const std::uint64_t before =
        std::ssize(digests_) < most_digests ? digest_at(row.index()).load() : 0;
    if (before != 0 && before != digest) fail_changed("it has changed since it was first read");
    return Contents(bytes, digest);
  };
  return fill_keyed(row.index(), contents, row, field);
}

Geometry ImageReader::fill_any(std::string_view bytes, Row& row, std::size_t field) const {
  const std::uint64_t digest = content_digest(bytes);
  return fill_keyed(digest, [&] { return Contents(bytes, digest); }, row, field);
}

Geometry ImageReader::fill_keyed(std::uint64_t key, c10::function_ref<Contents()> contents,
                                 Row& row, std::size_t field) const {
  std::unique_ptr<OpenedImage> image;
  std::uint64_t digest = 0;
  const auto opened = [&]() -> OpenedImage& {
    if (image) return *image;
    const Contents file = contents();
    image = open_image(file.first, options.max_pixels);
    digest = file.second;
    image->is_known_whole = digest_at(row.index()) == digest;
    return *image;
  };
  const std::optional<Header> known = cache_.header(key);
  const Header header = known ? *known : opened().header;
  const auto source = [&](Range columns, Range rows, int shrink) {
    if (auto cached = cache_.pixels(key, shrink)) return *cached;
    if (opened().header.width != header.width || image->header.height != header.height ||
        image->header.can_shrink != header.can_shrink) {
      fail_changed("it has changed since it was first read");
    }
    if (!cache_.has_room(header, shrink)) return image->decode(columns, rows, shrink);
    Pixels whole = image->decode({0, shrunk(header.width, shrink)},
                                 {0, shrunk(header.height, shrink)}, shrink);
    cache_.add(key, header, shrink, whole);
    return whole;
  };
  Geometry geometry = fill_image(header, source, options, row, field);
  if (image) digest_at(row.index()) = digest;
  return geometry;
}

void ImageReader::fill_mask(Fetch fetch, const Geometry& geometry, Row& row,
                            std::size_t field) const {
  std::shared_ptr<const Mask> mask = cache_.mask(row.index());
  if (!mask)
    cache_.add(row.index(),
               mask = std::make_shared<const Mask>(read_mask(fetch(), options.max_pixels)));
  detail::fill_mask(*mask, geometry.moves(), row, field);
}

}  // namespace hodcart::detail
