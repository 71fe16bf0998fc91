#include <hodcart/detail/row_access.hpp>
#include <hodcart/vision.hpp>

#include "reader.hpp"

namespace hodcart {
namespace detail {
namespace {

std::size_t field_of_bytes(const std::vector<Field>& fields, const std::string& name) {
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
  return found - fields.begin();
}

class DecodedImages final : public DatasetWrapper {
 public:
  DecodedImages(std::shared_ptr<const Dataset> dataset, const std::string& field,
                const ImageOptions& options)
      : DatasetWrapper(std::move(dataset)),
        fields_(inner().fields()),
        picture_(field_of_bytes(fields_, field)),
        reader_(options, size()) {
    fields_[picture_] = image_field(options);
    if (std::ranges::count(fields_, "image", &Field::name) > 1)
      fail("the dataset has another field \"image\" already");
  }

  [[nodiscard]] std::vector<Field> fields() const override { return fields_; }
  [[nodiscard]] bool is_constant() const override {
    return inner().is_constant() && reader_.is_constant();
  }
  [[nodiscard]] bool may_outgrow_lengths() const override { return inner().may_outgrow_lengths(); }
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override { return inner().blocks(); }

  void fill(Row& row) const override {
    if (!RowAccess::is_for(row, *this)) return row.fill_from(*this, row.index());
    Row& in = RowAccess::read_same(row, inner());
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      const RowField& theirs = RowAccess::take(in, i);
      const std::string_view bytes(static_cast<const char*>(theirs.data),
                                   theirs.count * c10::elementSize(theirs.dtype));
      if (i == picture_) {
        naming([&] { return name_of(row.index()); }, [&] { reader_.fill_any(bytes, row, i); });
        continue;
      }
      if (theirs.varying != nullptr) row.resize(i, theirs.varying->sizes);
      std::ranges::copy(bytes, static_cast<char*>(RowAccess::take(row, i).data));
    }
  }

 private:
  std::vector<Field> fields_;
  std::size_t picture_;
  PictureReader reader_;
};

}  // namespace
}  // namespace detail

std::shared_ptr<Dataset> decoded_images(std::shared_ptr<const Dataset> dataset,
                                        const std::string& field, const ImageOptions& options) {
  return std::make_shared<detail::DecodedImages>(std::move(dataset), field, options);
}

}  // namespace hodcart
