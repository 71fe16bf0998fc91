#include <boost/algorithm/string/predicate.hpp>
#include <boost/container_hash/hash.hpp>
#include <hodcart/detail/descriptor.hpp>
#include <hodcart/detail/row_access.hpp>

#include "cache.hpp"
#include "image_index.hpp"
#include "pipeline.hpp"

namespace hodcart {
namespace detail {

bool has_image_extension(std::string_view name) {
  const std::string_view extension = name.substr(std::min(name.rfind('.'), name.size()));
  return std::ranges::any_of(
      std::array{".jpg", ".jpeg", ".png", ".webp", ".ppm", ".bmp", ".pgm", ".tif", ".tiff"},
      [&](const char* known) { return boost::iequals(extension, known, std::locale::classic()); });
}

std::string read_bytes(const std::filesystem::path& path, std::int64_t offset, std::int64_t size) {
  constexpr std::int64_t largest_picture = std::int64_t{2} << 30;
  const auto [file, file_size] = open_for_reading(path);
  if (size == -1) size = static_cast<std::int64_t>(file_size);
  if (size > largest_picture) fail("it is larger than 2 GiB");
  std::string bytes(size, '\0');
  read_exactly(file, offset, bytes.data(), bytes.size());
  return bytes;
}

}  // namespace detail

namespace {

const detail::ImageEntry& entry_at(const detail::ImageIndex& images, std::int64_t index) {
  if (index < 0 || index >= std::ssize(images.entries)) {
    detail::fail("there is no picture ", index, ": the dataset has ", images.entries.size());
  }
  return images.entries[index];
}

std::string fingerprint_of(const detail::ImageIndex& images) {
  std::vector<std::string> homes;
  homes.reserve(images.homes.size());
  for (const std::filesystem::path& home : images.homes) {
    homes.push_back(images.has_shards ? home.filename() : home.lexically_relative(images.root));
  }
  std::string listing;
  for (const detail::ImageEntry& entry : images.entries) {
    listing.append(homes[entry.home]).append(1, '/').append(entry.name).append(1, '\0');
    listing.append(std::to_string(entry.label)).append(1, '\0');
    if (listing.size() > 4096) listing = detail::digest_of(listing);
  }
  return detail::concat(images.entries.size(), " pictures ", detail::digest_of(listing));
}

}  // namespace

ImageDataset::ImageDataset(const ImageOptions& options, detail::ImageIndex index)
    : index_(std::make_shared<const detail::ImageIndex>(std::move(index))),
      options_(options),
      fingerprint_(fingerprint_of(*index_)),
      cache_(std::make_shared<detail::PictureCache>(options.cache_bytes, index_->entries.size())) {
  (void)image_field(options);
}

bool ImageDataset::is_constant() const {
  return typeid(*this) == typeid(ImageFolder) || typeid(*this) == typeid(ImageShards);
}

std::int64_t ImageDataset::size() const { return std::ssize(index_->entries); }
std::vector<Field> ImageDataset::fields() const {
  return {image_field(options_), {"label", at::kLong, {}}};
}
std::int64_t ImageDataset::label(std::int64_t index) const {
  return entry_at(*index_, index).label;
}

std::filesystem::path ImageDataset::path(std::int64_t index) const {
  const detail::ImageEntry& entry = entry_at(*index_, index);
  return index_->homes[entry.home].native() + '/' + entry.name;
}

void ImageDataset::fill(Row& row) const {
  // A class that derives from this one may have other fields, and calls this from its own `fill`.
  if (is_constant() && !detail::RowAccess::is_for(row, *this))
    return row.fill_from(*this, row.index());
  const std::int64_t index = row.index();
  const detail::ImageEntry& entry = entry_at(*index_, index);
  std::ranges::fill(row.span<std::int64_t>(1), entry.label);

  std::string bytes;
  std::size_t digest = 0;
  std::unique_ptr<detail::Picture> picture;
  const auto opened = [&]() -> detail::Picture& {
    if (picture) return *picture;
    bytes = index_->has_shards
                ? detail::read_bytes(index_->homes[entry.home], entry.offset, entry.size)
                : detail::read_bytes(path(index));
    picture = detail::open_picture(bytes, options_.max_pixels);
    digest = boost::hash_value(bytes) | 1;
    picture->is_known_whole = cache_->digest(index) == digest;
    return *picture;
  };
  try {
    const std::optional<detail::Header> known = cache_->header(index);
    const detail::Header header = known ? *known : opened().header;
    const auto source = [&](detail::Range columns, detail::Range rows, int shrink) {
      if (auto cached = cache_->pixels(index, shrink)) return *cached;
      if (opened().header.width != header.width || picture->header.height != header.height ||
          picture->header.can_shrink != header.can_shrink) {
        detail::fail("it has changed since it was first read");
      }
      if (!cache_->has_room(header, shrink)) return picture->decode(columns, rows, shrink);
      detail::Pixels whole = picture->decode({0, detail::shrunk(header.width, shrink)},
                                             {0, detail::shrunk(header.height, shrink)}, shrink);
      cache_->add(index, header, shrink, whole);
      return whole;
    };
    detail::fill_square(header, std::ref(source), options_, row, 0);
    if (picture) cache_->digest(index) = digest;
  } catch (const Error& error) {
    detail::fail(detail::printable(path(index).native()), ": ", error.what());
  }
}

}  // namespace hodcart
