#include <hodcart/detail/block_lists.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/row_access.hpp>

namespace hodcart {

DatasetWrapper::DatasetWrapper(std::shared_ptr<const Dataset> inner, Role role)
    : inner_(std::move(inner)), selects_(role == Role::select) {
  detail::present(inner_);
}

std::int64_t DatasetWrapper::checked_inner_index(std::int64_t index) const {
  detail::check_index(index, size());
  return inner_index(index);
}

std::vector<std::int64_t> DatasetWrapper::inner_indices(std::span<const std::int64_t> own) const {
  const std::int64_t own_size = size();
  const std::int64_t inner_size = inner_->size();
  std::vector<std::int64_t> indices(own.size());
  for (std::size_t i = 0; i < own.size(); ++i) {
    detail::check_index(own[i], own_size);
    detail::check_index(indices[i] = inner_index(own[i]), inner_size);
  }
  return indices;
}

void DatasetWrapper::fill(Row& row) const {
  const bool is_own = detail::RowAccess::is_for(row, *this);
  row.fill_from(*inner_, is_own ? inner_index(row.index()) : checked_inner_index(row.index()));
}

// A derived class may have a size of its own, and find its inner examples in its own way.
void DatasetWrapper::fetch_ahead(std::int64_t index, std::int64_t epoch,
                                 detail::Fetching& fetching) const {
  const std::int64_t inner = inner_index(index);
  if (inner >= 0 && inner < inner_->size()) inner_->fetch_ahead(inner, epoch, fetching);
}

bool DatasetWrapper::fill_rows(const Rows& rows) const {
  using detail::RowAccess;
  if (!selects_ || !RowAccess::is_for(rows, *this)) return false;
  const std::vector<std::int64_t> indices = inner_indices(rows.indices());
  return inner_->fill_rows(
      RowAccess::part_of(rows, *inner_, RowAccess::batch_rows(rows), indices, rows.epoch()));
}

bool DatasetWrapper::fill_range(Row& row, std::int64_t begin, std::int64_t end) const {
  if (!selects_ || !detail::RowAccess::is_for(row, *this)) return false;
  const std::int64_t index = inner_index(row.index());
  detail::check_index(index, inner_->size());
  return detail::RowAccess::pass_on(row, {*inner_, index, row.epoch()}, {{begin, end}});
}

void DatasetWrapper::add_provenance(detail::Provenance& provenance) const {
  Dataset::add_provenance(provenance);
  inner_->add_provenance(provenance);
}

std::string DatasetWrapper::name_of(std::int64_t index) const {
  return inner_->name_of(checked_inner_index(index));
}

std::int64_t DatasetWrapper::length(std::int64_t index, std::int64_t epoch) const {
  return inner_->length(checked_inner_index(index), epoch);
}

std::shared_ptr<const Blocks> DatasetWrapper::blocks() const {
  return detail::regrouped(detail::checked_blocks(*inner_), size(),
                           [this](std::int64_t index) { return inner_index(index); });
}

Dict DatasetWrapper::make_batch(std::span<const std::int64_t> indices) const {
  return inner_->make_batch(inner_indices(indices));
}

}  // namespace hodcart
