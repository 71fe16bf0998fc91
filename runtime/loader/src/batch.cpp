#include <hodcart/detail/describe.hpp>
#include <hodcart/example.hpp>

#include "batch_data.hpp"

namespace hodcart {
namespace detail {
namespace {

const BatchField& ragged_in(const BatchData& batch, std::string_view name) {
  const std::size_t index = batch.schema->index_of(name);
  if (batch.schema->at(index).extent != Extent::ragged) {
    fail("field ", quote(name), " is not ragged: read it with batch[name]");
  }
  return batch.fields[index];
}

const BatchField& joined_in(const BatchData& batch, std::string_view name) {
  const BatchField& field = ragged_in(batch, name);
  if (!field.stacked.defined()) {
    fail("the transform has given field ", quote(name),
         " rows that no one tensor can hold; read it with batch.list(name)");
  }
  return field;
}

std::vector<std::string_view> bytes_in(const BatchData& batch, std::string_view name,
                                       bool is_list) {
  const BatchField& field = joined_in(batch, name);
  const at::Tensor& values = field.on_cpu.defined() ? field.on_cpu : field.stacked;
  if (values.scalar_type() != at::kByte || values.dim() != 1 || !field.row_sizes.empty()) {
    fail("field ", quote(name), " is not text: read it with batch.values(name)");
  }
  if (batch.schema->at(batch.schema->index_of(name)).is_text_list != is_list) {
    fail("field ", quote(name),
         is_list ? " has one text in a row: read it with batch.texts(name)"
                 : " has lists of text: read it with batch.text_lists(name)");
  }
  const auto* letters = static_cast<const char*>(values.const_data_ptr());
  const auto* offsets = field.lengths.const_data_ptr<std::int64_t>();
  std::vector<std::string_view> rows(field.lengths.numel() - 1);
  for (std::size_t i = 0; i < rows.size(); ++i)
    rows[i] = {letters + offsets[i], letters + offsets[i + 1]};
  return rows;
}

}  // namespace
}  // namespace detail

at::Tensor Batch::operator[](std::string_view field) const {
  return (*this)[data_->schema->index_of(field)];
}

at::Tensor Batch::operator[](std::size_t field) const {
  if (const Field& spec = data_->schema->at(field); spec.extent == Extent::ragged) {
    detail::fail("field ", detail::quote(spec.name),
                 " is ragged: read it with batch.list(name), values(name) or texts(name) or, if it "
                 "is a table's text, give it `classes`");
  }
  return data_->fields[field].stacked;
}

at::Tensor Batch::lengths(std::string_view field) const {
  const std::size_t index = data_->schema->index_of(field);
  if (data_->schema->at(index).extent != Extent::padded) {
    detail::fail("field ", detail::quote(field), " is not padded, so it has no lengths");
  }
  return data_->fields[index].lengths;
}

at::Tensor Batch::values(std::string_view field) const {
  return detail::joined_in(*data_, field).stacked;
}

at::Tensor Batch::offsets(std::string_view field) const {
  return detail::joined_in(*data_, field).lengths;
}

std::vector<at::Tensor> Batch::list(std::string_view field) const {
  return detail::ragged_rows(detail::ragged_in(*data_, field));
}

std::vector<std::string_view> Batch::texts(std::string_view field) const {
  return detail::bytes_in(*data_, field, /*is_list=*/false);
}

std::vector<std::vector<std::string_view>> Batch::text_lists(std::string_view field) const {
  std::vector<std::vector<std::string_view>> lists;
  for (const std::string_view stored : detail::bytes_in(*data_, field, /*is_list=*/true)) {
    lists.push_back(Texts(stored));
  }
  return lists;
}

std::int64_t Batch::size() const { return std::ssize(data_->indices); }
std::vector<std::int64_t> Batch::indices() const { return data_->indices; }

Dict Batch::tensors() const { return data_->tensors(); }

std::vector<std::pair<std::string_view, Extent>> Batch::extents() const {
  std::vector<std::pair<std::string_view, Extent>> all;
  all.reserve(data_->schema->size());
  for (const Field& field : data_->schema->fields()) all.emplace_back(field.name, field.extent);
  return all;
}

Dict Batch::position() const {
  if (!data_->heading) detail::fail("a batch of live data has no position");
  return detail::position_of(*data_->heading, data_->end);
}

namespace detail {
namespace {

constexpr std::string_view lengths_suffix = ".lengths";

at::Tensor tensor_in(const Value& value, const Value& name) {
  if (value.kind() != Value::Kind::tensor || !value.as<at::Tensor>().defined()) {
    fail("a batch holds tensors and Lists of them, but ", describe(name), " has ", describe(value));
  }
  return value.as<at::Tensor>();
}

/// Whether these are still the views that `ragged_rows` gave, whatever has been written to them.
bool are_rows_of(const BatchField& field, const std::vector<at::Tensor>& rows) {
  return std::ranges::equal(
      rows, ragged_rows(field), [](const at::Tensor& row, const at::Tensor& view) {
        return row.has_storage() && !row.is_nested() && row.storage().is_alias_of(view.storage()) &&
               row.storage_offset() == view.storage_offset() && row.sizes() == view.sizes() &&
               row.scalar_type() == view.scalar_type() && row.is_contiguous() &&
               !row.requires_grad() && !row.is_conj() && !row.is_neg();
      });
}

}  // namespace

Dict BatchData::tensors() const {
  Dict tensors;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const Field& field = schema->at(i);
    if (field.extent == Extent::ragged) {
      const std::vector<at::Tensor> rows = ragged_rows(fields[i]);
      tensors.set(field.name, List(std::vector<Value>(rows.begin(), rows.end())));
    } else {
      tensors.set(field.name, fields[i].stacked);
    }
    if (field.extent == Extent::padded)
      tensors.set(field.name + std::string(lengths_suffix), fields[i].lengths);
  }
  return tensors;
}

void BatchData::set_tensors(const Dict& tensors) {
  const auto is_lengths = [&](const std::string& name) {
    if (!name.ends_with(lengths_suffix)) return false;
    const std::string owner = name.substr(0, name.size() - lengths_suffix.size());
    const std::optional<Value> value = tensors.get(owner);
    if (value) return value->kind() == Value::Kind::tensor;
    return schema && schema->find(owner).has_value();  // They go when their field does.
  };
  std::vector<Field> names;
  std::vector<BatchField> values;
  for (const auto& [key, value] : tensors) {
    if (key.kind() != Value::Kind::string) fail("a batch's names are strings, not ", describe(key));
    Field field{.name = key.as<std::string>(), .shape = {0}};
    if (is_lengths(field.name)) continue;
    BatchField& own = values.emplace_back();
    if (value.kind() == Value::Kind::list) {
      field.extent = Extent::ragged;
      std::vector<at::Tensor> rows;
      for (const Value& row : value.as<List>()) rows.push_back(tensor_in(row, key));
      const std::optional<std::size_t> before = schema ? schema->find(field.name) : std::nullopt;
      const bool was_ragged = before && (*schema)[*before].extent == Extent::ragged;
      const bool is_unchanged = was_ragged && are_rows_of(fields[*before], rows);
      own = is_unchanged ? fields[*before] : ragged_field(std::move(rows));
      if (is_unchanged) field = (*schema)[*before];
    } else {
      own.stacked = tensor_in(value, key);
      if (const auto lengths = tensors.get(field.name + std::string(lengths_suffix))) {
        field.extent = Extent::padded;
        own.lengths = tensor_in(*lengths, key);
      }
    }
    names.push_back(std::move(field));
  }
  schema = std::make_shared<const Schema>(std::move(names));
  fields = std::move(values);
}

}  // namespace detail
}  // namespace hodcart
