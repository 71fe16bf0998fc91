#include <cmath>
#include <cstring>
#include <hodcart/datasets.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/torch_dataset.hpp>
#include <numeric>

#include "row.hpp"

namespace hodcart {
namespace {

using detail::fail;
using detail::quote;
using detail::RowFiller;

class LambdaDataset final : public Dataset {
 public:
  LambdaDataset(std::int64_t size, std::vector<Field> fields, std::function<void(Row&)> fill,
                std::function<void(std::int64_t)> expect = nullptr)
      : size_(size),
        fields_(std::move(fields)),
        fill_(std::move(fill)),
        expect_(std::move(expect)) {}

  std::int64_t size() const override { return size_; }
  std::vector<Field> fields() const override { return fields_; }
  void fill(Row& row) const override { fill_(row); }
  void expect(std::int64_t index) const noexcept override {
    if (expect_) expect_(index);
  }

 private:
  std::int64_t size_;
  std::vector<Field> fields_;
  std::function<void(Row&)> fill_;
  std::function<void(std::int64_t)> expect_;
};

/// Its example `i` is the other's example `source_of(i)`.
template <class SourceOf>
class Selection final : public Dataset {
 public:
  Selection(std::shared_ptr<const Dataset> dataset, std::int64_t size, SourceOf source_of)
      : dataset_(std::move(dataset)),
        size_(size),
        fields_(dataset_->fields()),
        source_of_(std::move(source_of)) {}

  std::int64_t size() const override { return size_; }
  std::vector<Field> fields() const override { return fields_; }
  void fill(Row& row) const override {
    RowFiller::forward(row, *dataset_, source_of_(row.index()));
  }
  void expect(std::int64_t index) const noexcept override { dataset_->expect(source_of_(index)); }

 private:
  std::shared_ptr<const Dataset> dataset_;
  std::int64_t size_;
  std::vector<Field> fields_;
  SourceOf source_of_;
};

template <class SourceOf>
std::shared_ptr<Dataset> selection(std::shared_ptr<const Dataset> dataset, std::int64_t size,
                                   SourceOf source_of) {
  return std::make_shared<Selection<SourceOf>>(std::move(dataset), size, std::move(source_of));
}

const Dataset& present(const std::shared_ptr<const Dataset>& dataset) {
  if (!dataset) fail("expected a dataset, but the pointer is null");
  return *dataset;
}

bool has_plain_memory(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
}

/// One tensor of a tensor_dataset.
struct Column {
  void copy_to(Row& row, std::size_t field) const {
    if (plain_row_bytes == 0) {
      row.tensor(field).copy_(tensor.select(0, row.index()));
      return;
    }
    std::memcpy(RowFiller::memory(row, field, tensor.scalar_type()), start_of(row.index()),
                plain_row_bytes);
  }

  void prefetch(std::int64_t index) const {
    constexpr std::size_t line = 64;
    constexpr std::size_t most = 1024;  // By then the processor follows on its own.
    if (plain_row_bytes == 0) return;
    const std::byte* start = start_of(index);
    const std::size_t bytes = std::min(plain_row_bytes, most);
    for (std::size_t at = 0; at < bytes; at += line) __builtin_prefetch(start + at);
    __builtin_prefetch(start + bytes - 1);
  }

  [[nodiscard]] const std::byte* start_of(std::int64_t index) const {
    return static_cast<const std::byte*>(tensor.const_data_ptr()) +
           index * tensor.stride(0) * tensor.element_size();
  }

  at::Tensor tensor;
  std::size_t plain_row_bytes = 0;  // 0 unless memcpy can copy a row.
};

Column column_of(const Value& name, const Value& value) {
  const auto refuse = [&](const auto&... parts) {
    fail(detail::describe(name), " cannot be a field of a tensor_dataset: ", parts...);
  };
  if (name.kind() != Value::Kind::string) refuse("its name is not a string");
  if (value.kind() != Value::Kind::tensor) refuse("it is ", detail::describe(value.kind()));
  const auto tensor = value.as<at::Tensor>();
  if (!tensor.defined() || tensor.dim() == 0) refuse("it has no dimension to count examples");
  if (!tensor.is_cpu() || tensor.layout() != at::kStrided || tensor.is_nested()) {
    refuse("it is not a dense tensor on the CPU");
  }
  const bool is_plain = tensor.size(0) > 0 && has_plain_memory(tensor.select(0, 0));
  return {tensor.detach(), is_plain ? tensor.select(0, 0).nbytes() : 0};
}

}  // namespace

std::shared_ptr<Dataset> make_dataset(std::int64_t size, std::vector<Field> fields,
                                      std::function<void(Row&)> fill) {
  if (!fill) fail("make_dataset needs a function that fills a row");
  return std::make_shared<LambdaDataset>(size, std::move(fields), std::move(fill));
}

std::shared_ptr<Dataset> tensor_dataset(const Dict& tensors) {
  if (tensors.empty()) fail("a tensor_dataset needs at least one tensor");
  std::vector<Column> columns;
  std::vector<Field> fields;
  for (const auto& [name, value] : tensors) {
    const at::Tensor& tensor = columns.emplace_back(column_of(name, value)).tensor;
    fields.push_back({name.as<std::string>(), tensor.scalar_type(), tensor.sizes().slice(1).vec()});
    if (tensor.size(0) != columns.front().tensor.size(0)) {
      fail(quote(fields.back().name), " has ", tensor.size(0), " examples, but ",
           quote(fields.front().name), " has ", columns.front().tensor.size(0));
    }
  }
  const auto fill = [columns](Row& row) {
    for (std::size_t field = 0; field < columns.size(); ++field) columns[field].copy_to(row, field);
  };
  const auto expect = [columns](std::int64_t index) {
    for (const Column& column : columns) column.prefetch(index);
  };
  return std::make_shared<LambdaDataset>(columns.front().tensor.size(0), std::move(fields), fill,
                                         expect);
}

std::shared_ptr<Dataset> subset(std::shared_ptr<const Dataset> dataset,
                                std::vector<std::int64_t> indices) {
  const std::int64_t available = present(dataset).size();
  for (const std::int64_t index : indices) {
    if (index < 0 || index >= available) {
      fail("a subset cannot have example ", index, " of a dataset of ", available);
    }
  }
  const std::int64_t size = std::ssize(indices);
  return selection(std::move(dataset), size,
                   [indices = std::move(indices)](std::int64_t i) { return indices[i]; });
}

std::vector<std::shared_ptr<Dataset>> split(std::shared_ptr<const Dataset> dataset,
                                            const std::vector<double>& fractions,
                                            std::uint64_t seed) {
  const std::int64_t size = present(dataset).size();
  const double total = std::accumulate(fractions.begin(), fractions.end(), 0.0);
  if (!(std::abs(total - 1) < 1e-6) || std::ranges::min(fractions) < 0) {
    fail("the fractions of a split must not be negative and must add up to 1, but they are ",
         at::ArrayRef<double>(fractions));
  }
  const detail::Permutation order(size, detail::StreamKey().child(seed).child(size));
  std::vector<std::shared_ptr<Dataset>> parts;
  double so_far = 0;
  std::int64_t start = 0;
  for (const double& fraction : fractions) {
    so_far += fraction;
    const std::int64_t rounded = std::llround(so_far * static_cast<double>(size));
    const std::int64_t end = &fraction == &fractions.back() ? size : std::min(rounded, size);
    parts.push_back(
        selection(dataset, end - start, [=](std::int64_t i) { return order(start + i); }));
    start = end;
  }
  return parts;
}

std::int64_t detail::adapted_size(std::optional<std::size_t> size) {
  if (!size) fail("from_torch needs a dataset that knows its size");
  return static_cast<std::int64_t>(*size);
}

std::vector<Field> detail::adapted_fields(const std::vector<at::Tensor>& example) {
  std::vector<Field> fields;
  for (const at::Tensor& tensor : example) {
    const char* name = fields.empty() ? "data" : "target";
    if (!tensor.defined()) fail("example 0 has an undefined tensor as its ", name);
    fields.push_back({name, tensor.scalar_type(), tensor.sizes().vec()});
  }
  return fields;
}

// `copy_` alone would broadcast and convert without a word.
void detail::fill_adapted(Row& row, const std::vector<Field>& fields,
                          const std::vector<at::Tensor>& example) {
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const at::Tensor& tensor = example[i];
    if (!tensor.defined()) fail("its ", fields[i].name, " is an undefined tensor");
    if (tensor.sizes() != fields[i].shape || tensor.scalar_type() != fields[i].dtype) {
      fail("its ", fields[i].name, " is ", dtype_name(tensor.scalar_type()), ' ', tensor.sizes(),
           ", but example 0's is ", dtype_name(fields[i].dtype), ' ',
           at::IntArrayRef(fields[i].shape));
    }
    if (has_plain_memory(tensor) && tensor.numel() > 0) {
      std::memcpy(RowFiller::memory(row, i, fields[i].dtype), tensor.const_data_ptr(),
                  tensor.nbytes());
    } else {
      row.tensor(i).copy_(tensor);
    }
  }
}

}  // namespace hodcart
