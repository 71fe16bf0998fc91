#include <boost/container/small_vector.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/example_block.hpp>

namespace hodcart::detail {

void RowFaults::add(std::int64_t row, std::string fault) {
  if (of(row) != nullptr) return;
  if (row >= std::ssize(numbers_)) numbers_.resize(row + 1, -1);
  if (faults_.empty() || faults_.back() != fault) faults_.push_back(std::move(fault));
  numbers_[row] = static_cast<std::int32_t>(faults_.size() - 1);
}

std::int64_t RowFaults::bytes() const {
  std::size_t total = numbers_.size() * sizeof(std::int32_t);
  for (const std::string& fault : faults_) total += fault.size() + sizeof(std::string);
  return static_cast<std::int64_t>(total);
}

std::int64_t DecodedBlock::resize_to_slice(std::size_t field, at::IntArrayRef sizes, Row& out,
                                           const RowSlice& slice) const {
  const CheckedField& spec = (*schema)[field];
  boost::container::small_vector<std::int64_t, 5> cut(sizes.begin(), sizes.end());
  std::int64_t begin = 0;
  if (sizes[0] == slice.length && !spec.is_text_list) {
    const std::int64_t end = std::clamp<std::int64_t>(slice.range.end, 0, sizes[0]);
    begin = std::clamp<std::int64_t>(slice.range.begin, 0, end);
    cut[0] = end - begin;
  } else if (std::ranges::count(schema->measured(), field) > 0) {
    cut[0] = 0;  // A shorter list might otherwise pass for the slice.
  }
  out.resize(field, {cut.data(), cut.size()});
  return begin * c10::multiply_integers(sizes.slice(1)) * static_cast<std::int64_t>(spec.width);
}

void ExampleBlock::append_cell(std::size_t field, const void* values, const std::int64_t* sizes) {
  const CheckedField& spec = (*schema)[field];
  Column& column = columns[field];
  auto bytes = static_cast<std::int64_t>(spec.unit_bytes);
  if (spec.extent != Extent::fixed) {
    auto* extent = reinterpret_cast<std::int64_t*>(column.extents.extend(fixed_bytes_of(spec)));
    std::int64_t count = 1;
    for (std::size_t dim = 0; dim < spec.shape.size(); ++dim) {
      const std::int64_t when_empty = spec.varies(dim) ? 0 : spec.shape[dim];
      extent[dim + 1] = values == nullptr ? when_empty : sizes[dim];
      count *= extent[dim + 1];
    }
    extent[0] = count + (rows == 0 ? 0 : *(extent - (spec.shape.size() + 1)));
    bytes = count * static_cast<std::int64_t>(spec.width);
  }
  if (bytes == 0) return;
  char* out = column.values.extend(bytes);
  if (values == nullptr) {
    std::memset(out, 0, bytes);
  } else {
    std::memcpy(out, values, bytes);
  }
}

void ExampleBlock::append(const Row& row) {
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const RowField& field = RowAccess::fields(row)[i];
    append_cell(i, field.is_taken && field.is_wanted ? field.data : nullptr, field.sizes);
  }
  ++rows;
}

void ExampleBlock::append_number(std::int64_t number) {
  append_cell(0, &number, nullptr);
  ++rows;
}

void ExampleBlock::append_bad_row(std::string fault) {
  for (std::size_t i = 0; i < columns.size(); ++i) append_cell(i, nullptr, nullptr);
  faults.add(rows, std::move(fault));
  ++rows;
}

std::pair<std::string_view, at::IntArrayRef> ExampleBlock::cell(std::size_t field,
                                                                std::int64_t row) const {
  const CheckedField& spec = (*schema)[field];
  const Column& column = columns[field];
  if (spec.extent == Extent::fixed) {
    return {{column.fixed_row(row, static_cast<std::int64_t>(spec.unit_bytes)), spec.unit_bytes},
            spec.shape};
  }
  const std::size_t stride = spec.shape.size() + 1;
  const auto* extent = reinterpret_cast<const std::int64_t*>(column.extents.data()) + row * stride;
  const std::uint64_t begin = row == 0 ? 0 : *(extent - stride);
  const std::uint64_t end = extent[0];
  const at::IntArrayRef sizes(extent + 1, stride - 1);
  if (!mapped.empty()) {
    const bool is_sound = begin <= end && end <= column.values.size() / spec.width &&
                          spec.allows(sizes) &&
                          std::cmp_equal(c10::multiply_integers(sizes), end - begin);
    if (!is_sound) {
      fail_damaged(printable(mapped.front().path().parent_path().native()),
                   ": it is damaged; delete it, and it is made again");
    }
  }
  return {{column.values.data() + begin * spec.width, (end - begin) * spec.width}, sizes};
}

std::int64_t ExampleBlock::bytes() const {
  std::int64_t total = faults.bytes();
  for (const Column& column : columns) {
    total += (column.values.is_borrowed() ? 0 : column.values.size()) + column.extents.size();
  }
  for (const BlockMemory& shared : records) total += shared.size();
  return total;
}

void ExampleBlock::write(std::int64_t row, Row& out, std::optional<RowSlice> slice) const {
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (!out.wants(i)) continue;
    const auto [bytes, sizes] = cell(i, row);
    write_field(i, sizes, out, slice,
                [from = bytes.data()](std::int64_t offset, std::span<char> into) {
                  std::memcpy(into.data(), from + offset, into.size());
                });
  }
}

void ExampleBlock::write(std::int64_t row, const Rows& out, std::int64_t batch_row) const {
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const RowField& first = RowAccess::first_row(out, i);
    if (!first.is_wanted) continue;
    const std::string_view bytes = cell(i, row).first;
    std::ranges::copy(bytes, static_cast<char*>(first.data) + batch_row * bytes.size());
  }
}

std::int64_t ExampleBlock::length(std::int64_t row) const {
  std::int64_t longest = faults.of(row) != nullptr ? 1 : 0;
  for (const std::size_t field : schema->measured()) {
    longest = std::max(longest, cell(field, row).second[(*schema)[field].length_dim]);
  }
  return longest;
}

std::int64_t fixed_bytes_of(const Field& field) {
  if (field.extent != Extent::fixed) {
    return (std::ssize(field.shape) + 1) * std::int64_t{sizeof(std::int64_t)};
  }
  return c10::multiply_integers(field.shape) *
         static_cast<std::int64_t>(c10::elementSize(field.dtype));
}

}  // namespace hodcart::detail
