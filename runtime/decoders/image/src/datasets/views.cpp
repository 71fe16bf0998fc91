#include <hodcart/vision.hpp>

#include "../pipeline.hpp"
#include "reader.hpp"
#include "stored_image.hpp"

namespace hodcart {
namespace detail {
namespace {

using ViewReaders = std::deque<ImageReader>;

void write_views(OpenedImage& image, const ViewReaders& readers, Row& out) {
  // It is decoded once, so at its own size, whatever a view's `scaled_decode` says.
  Header header = image.header;
  header.can_shrink = false;
  const Pixels whole = image.decode({0, header.width}, {0, header.height}, 1);
  const auto source = [&](Range, Range, int) { return Pixels(whole); };
  for (std::size_t i = 0; i < readers.size(); ++i)
    fill_image(header, source, readers[i].options, out, i);
}

}  // namespace
}  // namespace detail

std::shared_ptr<Dataset> image_views(std::shared_ptr<const Dataset> dataset,
                                     const std::string& field,
                                     const std::vector<ImageView>& views) {
  using namespace detail;
  const Field stored = stored_image_field(present(dataset), field);
  if (views.empty()) fail("image_views needs at least one view");
  const auto readers = std::make_shared<ViewReaders>();
  std::vector<Field> fields;
  MapOptions options{
      .version = "views of " + stored.name, .is_constant = true, .keeps_lengths = true};
  std::int64_t max_pixels = views.front().options.max_pixels;
  for (const auto& [name, own] : views) {
    if (own.cache_bytes > 0) fail("image_views keeps no decoded images; leave cache_bytes at 0");
    const ImageReader& reader = readers->emplace_back(own, 1);
    fields.push_back(image_field(own, name));
    options.is_constant = options.is_constant && reader.is_constant();
    const bool is_named = !options.version.empty() && !reader.version().empty();
    options.version = is_named ? options.version + reader.version() : "";
    max_pixels = std::min(max_pixels, own.max_pixels);
  }
  const auto decode = [dataset, stored, readers, max_pixels](const Example& in, Row& out) {
    naming([&] { return dataset->name_of(in.index()); },
           [&] { write_views(*open_image_in(in, stored, max_pixels), *readers, out); });
  };
  const auto all = with_fields(std::move(dataset), fields, decode, options);
  std::vector<std::string> kept;
  for (const Field& each : all->fields()) {
    if (each.name != stored.name || std::ranges::count(fields, each.name, &Field::name) > 0)
      kept.push_back(each.name);
  }
  return select_fields(all, kept);
}

}  // namespace hodcart
