#include <hodcart/detail/describe.hpp>

#include "batch_data.hpp"

namespace hodcart {

at::Tensor Batch::operator[](std::string_view field) const {
  return (*this)[data_->schema->place_of(field)];
}

at::Tensor Batch::operator[](std::size_t field) const {
  if (const Field& spec = data_->schema->at(field); spec.extent == Extent::ragged) {
    detail::fail(
        "field ", detail::quote(spec.name),
        " is ragged: read it with batch.list(name) or, if it is a table's text, give it `classes`");
  }
  return data_->fields[field].stacked;
}

at::Tensor Batch::lengths(std::string_view field) const {
  const std::size_t index = data_->schema->place_of(field);
  if (data_->schema->at(index).extent != Extent::padded) {
    detail::fail("field ", detail::quote(field), " is not padded, so it has no lengths");
  }
  return data_->fields[index].lengths;
}

std::vector<at::Tensor> Batch::list(std::string_view field) const {
  const std::size_t index = data_->schema->place_of(field);
  if (data_->schema->at(index).extent != Extent::ragged) {
    detail::fail("field ", detail::quote(field), " is not ragged: read it with batch[name]");
  }
  return data_->fields[index].rows;
}

std::int64_t Batch::size() const { return std::ssize(data_->indices); }
std::vector<std::int64_t> Batch::indices() const { return data_->indices; }

Dict Batch::tensors() const { return data_->tensors(); }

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

}  // namespace

Dict BatchData::tensors() const {
  Dict tensors;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const Field& field = schema->at(i);
    tensors.set(field.name,
                field.extent == Extent::ragged
                    ? Value(List(std::vector<Value>(fields[i].rows.begin(), fields[i].rows.end())))
                    : Value(fields[i].stacked));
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
      for (const Value& row : value.as<List>()) own.rows.push_back(tensor_in(row, key));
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
