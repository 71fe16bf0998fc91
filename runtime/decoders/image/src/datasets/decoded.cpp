#include "picture_source.hpp"
#include "reader.hpp"

namespace hodcart {
namespace detail {
namespace {

std::string field_of_bytes(const std::vector<Field>& fields, const std::string& name) {
  // Hugging Face keeps a picture as a struct of its bytes and its path.
  auto found = std::ranges::find(fields, name, &Field::name);
  if (found == fields.end()) found = std::ranges::find(fields, name + ".bytes", &Field::name);
  if (found == fields.end()) {
    std::string known;
    for (const Field& field : fields) known += (known.empty() ? "" : ", ") + quote(field.name);
    fail("decoded_images finds no field ", quote(name), "; the dataset has ", known);
  }
  if (found->dtype != at::kByte || found->shape.size() != 1) {
    fail("decoded_images needs a file's bytes, but ", quote(found->name), " is ",
         dtype_name(found->dtype), ' ', at::IntArrayRef(found->shape));
  }
  return found->name;
}

}  // namespace

// Only a stable source's pictures can be found in the cache without their bytes.
std::shared_ptr<Dataset> decode_pictures(std::shared_ptr<const Dataset> source,
                                         const ImageOptions& options, bool is_stable) {
  const auto reader = std::make_shared<const PictureReader>(options, source->size());
  const auto decode = [reader, source, is_stable](const Example& in, Row& out) {
    naming([&] { return source->name_of(in.index()); },
           [&] {
             const auto bytes = [&] { return in.text("image"); };
             return is_stable ? reader->fill(bytes, out, 0) : reader->fill_any(bytes(), out, 0);
           });
  };
  return with_fields(std::move(source), {image_field(options)}, decode,
                     {.version = reader->version(),
                      .is_constant = reader->is_constant(),
                      .keeps_lengths = true,
                      .reads_on_demand = is_stable && options.cache_bytes > 0});
}

}  // namespace detail

std::shared_ptr<Dataset> decoded_images(std::shared_ptr<const Dataset> dataset,
                                        const std::string& field, const ImageOptions& options) {
  const std::vector<Field> fields = detail::present(dataset).fields();
  const std::string name = detail::field_of_bytes(fields, field);
  if (name != "image") {
    if (std::ranges::count(fields, "image", &Field::name) > 0) {
      detail::fail("the dataset has another field \"image\" already");
    }
    dataset = rename_fields(std::move(dataset), {{name, "image"}});
  }
  return detail::decode_pictures(std::move(dataset), options, /*is_stable=*/false);
}

}  // namespace hodcart
