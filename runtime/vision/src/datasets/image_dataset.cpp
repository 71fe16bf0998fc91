#include <hodcart/detail/row_access.hpp>
#include <hodcart/detail/source_file.hpp>

#include "image_index.hpp"
#include "reader.hpp"

namespace hodcart {
namespace {

std::int64_t in_range(const detail::ImageIndex& images, std::int64_t index) {
  if (index < 0 || index >= images.size())
    detail::fail("there is no picture ", index, ": the dataset has ", images.size());
  return index;
}

}  // namespace

ImageDataset::ImageDataset(const ImageOptions& options,
                           std::shared_ptr<const detail::ImageIndex> index)
    : index_(std::move(index)),
      reader_(std::make_shared<const detail::PictureReader>(options, index_->size())) {}

bool ImageDataset::is_constant() const { return is_plain() && reader_->is_constant(); }

bool ImageDataset::is_plain() const {
  return typeid(*this) == typeid(ImageFolder) || typeid(*this) == typeid(ImageShards) ||
         typeid(*this) == typeid(ImageDataset);
}

std::int64_t ImageDataset::size() const { return index_->size(); }
std::vector<Field> ImageDataset::fields() const {
  return {image_field(reader_->options),
          {.name = "label", .dtype = at::kLong, .classes = index_->classes}};
}
std::shared_ptr<const Blocks> ImageDataset::blocks() const {
  return size() == index_->size() ? index_->blocks : nullptr;
}
const std::vector<std::string>& ImageDataset::classes() const { return index_->classes.names(); }
std::int64_t ImageDataset::label(std::int64_t index) const {
  return index_->label(in_range(*index_, index));
}
std::filesystem::path ImageDataset::path(std::int64_t index) const {
  return index_->path(in_range(*index_, index));
}

std::string ImageDataset::fingerprint() const {
  detail::SourceFile::recheck_all();  // A loop is starting.
  return index_->fingerprint.text();
}

void ImageDataset::fill(Row& row) const {
  // A class that derives from this one may have other fields, and calls this from its own `fill`.
  if (is_plain() && !detail::RowAccess::is_for(row, *this))
    return row.fill_from(*this, row.index());
  const std::int64_t index = row.index();
  std::ranges::fill(row.span<std::int64_t>(1), label(index));
  detail::naming([&] { return index_->path(index); },
                 [&] { reader_->fill([&] { return index_->bytes(index); }, row, 0); });
}

}  // namespace hodcart
