#include <hodcart/detail/decoders.hpp>

#include "../pipeline.hpp"
#include "../targets.hpp"
#include "annotations.hpp"
#include "image_source.hpp"
#include "reader.hpp"
#include "stored_image.hpp"

namespace hodcart {
namespace detail {
namespace {

/// One dataset's way from an image, and all that moves with it, to a row.
class TargetedReader {
 public:
  TargetedReader(const Dataset& dataset, const ImageOptions& options, const ImageTargets& targets)
      : reader(options, dataset.size()),
        annotations(dataset, targets, options),
        image_(stored_image_field(dataset, "image")) {
    for (const std::string& name : targets.partners)
      partners_.push_back(stored_image_field(dataset, name));
  }

  [[nodiscard]] std::vector<Field> fields() const {
    std::vector<Field> all{image_field(reader.options)};
    std::ranges::copy(annotations.fields(), std::back_inserter(all));
    for (const Field& partner : partners_) all.push_back(image_field(reader.options, partner.name));
    return all;
  }

  void write(const Example& in, Row& out) const {
    const Random first_random = out.random();
    const Geometry geometry = write_image(in, image_, out, 0);
    annotations.write(in, geometry, out);
    for (std::size_t i = 0; i < partners_.size(); ++i) {
      out.random() = first_random;  // The same draws give an image of that size the same moves.
      const Geometry own = write_image(in, partners_[i], out, 1 + annotations.fields().size() + i);
      check_target_size(own.moves().width, own.moves().height, 1, geometry.moves(),
                        quote(partners_[i].name));
    }
  }

  const ImageReader reader;
  const Annotations annotations;

 private:
  Geometry write_image(const Example& in, const Field& field, Row& out,
                       std::size_t field_index) const {
    if (holds_bytes(field)) return reader.fill_any(in.text(field.name), out, field_index);
    const auto image = open_image_in(in, field, reader.options.max_pixels);
    return fill_image(image->header, std::bind_front(&OpenedImage::decode, image.get()),
                      reader.options, out, field_index);
  }

  Field image_;
  std::vector<Field> partners_;
};

}  // namespace

// An index always has one image here, so that can be found in the cache without its bytes.
std::shared_ptr<Dataset> decoded_source(std::shared_ptr<const ImageSource> source,
                                        const ImageOptions& options) {
  const auto reader = std::make_shared<const ImageReader>(options, source->size());
  const auto decode = [reader, source](const Example& in, Row& out) {
    naming([&] { return source->name_of(in.index()); },
           [&] { return reader->fill([&] { return in.text("image"); }, out, 0); });
  };
  return with_fields(std::move(source), {image_field(options)}, decode,
                     {.version = reader->version(),
                      .is_constant = reader->is_constant(),
                      .keeps_lengths = true,
                      .reads_on_demand = options.cache_bytes > 0});
}

}  // namespace detail

std::shared_ptr<Dataset> decoded_images(std::shared_ptr<const Dataset> dataset,
                                        const std::string& field, const ImageOptions& options,
                                        const ImageTargets& targets) {
  using namespace detail;
  const std::string name = stored_image_field(present(dataset), field).name;
  dataset = with_field_named(std::move(dataset), name, "image");
  const auto own = std::make_shared<const TargetedReader>(*dataset, options, targets);
  const auto decode = [own, dataset](const Example& in, Row& out) {
    naming([&] { return dataset->name_of(in.index()); }, [&] { own->write(in, out); });
  };
  const std::string version = own->reader.version();
  return with_fields(std::move(dataset), own->fields(), decode,
                     {.version = version.empty() ? "" : version + own->annotations.version(),
                      .is_constant = own->reader.is_constant(),
                      .keeps_lengths = targets.labels.empty()});
}

}  // namespace hodcart
