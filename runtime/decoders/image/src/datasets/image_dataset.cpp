#include <hodcart/detail/provenance.hpp>

#include "image_source.hpp"

namespace hodcart {
namespace {

std::int64_t in_range(const Dataset& images, std::int64_t index) {
  if (index < 0 || index >= images.size())
    detail::fail("there is no image ", index, ": the dataset has ", images.size());
  return index;
}

}  // namespace

ImageDataset::ImageDataset(const ImageOptions& options,
                           std::shared_ptr<const detail::ImageSource> source)
    : source_(std::move(source)), decoded_(detail::decoded_source(source_, options)) {}

bool ImageDataset::is_plain() const {
  return typeid(*this) == typeid(ImageFolder) || typeid(*this) == typeid(ImageShards) ||
         typeid(*this) == typeid(ImageDataset);
}

std::shared_ptr<const Dataset> ImageDataset::encoded() const { return source_; }
std::int64_t ImageDataset::size() const { return source_->size(); }
std::vector<Field> ImageDataset::fields() const { return decoded_->fields(); }
bool ImageDataset::is_constant() const { return is_plain() && decoded_->is_constant(); }
std::string ImageDataset::fingerprint() const { return source_->fingerprint(); }
const std::vector<std::string>& ImageDataset::classes() const { return source_->classes.names(); }

std::int64_t ImageDataset::label(std::int64_t index) const {
  return source_->label(in_range(*source_, index));
}

std::filesystem::path ImageDataset::path(std::int64_t index) const {
  return source_->name_of(in_range(*source_, index));
}

// A class that derives from this one may have other examples and other fields.
std::string ImageDataset::name_of(std::int64_t index) const {
  return is_plain() ? path(index) : "";
}

std::shared_ptr<const Blocks> ImageDataset::blocks() const {
  return size() == source_->size() ? source_->blocks() : nullptr;
}

void ImageDataset::add_provenance(detail::Provenance& provenance) const {
  if (!is_plain()) Dataset::add_provenance(provenance);
  decoded_->add_provenance(provenance);
}

void ImageDataset::fetch_ahead(std::int64_t index, std::int64_t epoch,
                               detail::Fetching& fetching) const {
  if (size() == source_->size()) source_->fetch_ahead(index, epoch, fetching);
}

void ImageDataset::fill(Row& row) const {
  if (!is_plain() || !detail::RowAccess::is_for(row, *this))
    return row.fill_from(*decoded_, row.index());
  detail::RowAccess::pass_on(row, {*decoded_, row.index(), row.epoch()});
}

}  // namespace hodcart
