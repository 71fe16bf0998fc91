#include <hodcart/datasets.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/prefetch.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/row_access.hpp>

namespace hodcart {
namespace detail {
namespace {

/// One tensor of a tensor_dataset. A row of it is some lines, each of evenly spaced elements.
class Column {
 public:
  explicit Column(at::Tensor tensor)
      : tensor_(std::move(tensor)),
        width_(tensor_.element_size()),
        row_stride_(tensor_.stride(0) * width_),
        step_(width_),
        reach_(tensor_.storage().nbytes()) {
    if (tensor_.numel() == 0) return;
    std::int64_t dim = tensor_.dim() - 1;
    for (; dim > 0; --dim) {
      const std::int64_t stride = tensor_.stride(dim) * width_;
      if (line_length_ == 1) step_ = stride;
      if (tensor_.size(dim) != 1 && stride != step_ * line_length_) break;
      line_length_ *= tensor_.size(dim);
    }
    if (line_length_ == 1) step_ = width_;
    for (line_starts_ = {0}; dim > 0; --dim) {
      const std::size_t inner = line_starts_.size();
      for (std::size_t i = inner; i < inner * tensor_.size(dim); ++i) {
        line_starts_.push_back(line_starts_[i - inner] + tensor_.stride(dim) * width_);
      }
    }
  }

  [[nodiscard]] const at::Tensor& tensor() const { return tensor_; }
  [[nodiscard]] bool is_lazy() const { return tensor_.is_conj() || tensor_.is_neg(); }

  /// Copies the rows `indices` to the rows `destinations` of `out`.
  void gather(std::span<const std::int64_t> indices, std::span<const std::int64_t> destinations,
              void* out) const {
    if (line_starts_.empty()) return;
    if (tensor_.storage().nbytes() < reach_)
      fail_changed("a tensor's storage has shrunk under its dataset");
    switch (width_) {
      case 1:
        return gather_as<1>(indices, destinations, static_cast<std::byte*>(out));
      case 2:
        return gather_as<2>(indices, destinations, static_cast<std::byte*>(out));
      case 4:
        return gather_as<4>(indices, destinations, static_cast<std::byte*>(out));
      case 8:
        return gather_as<8>(indices, destinations, static_cast<std::byte*>(out));
      default:
        return gather_as<16>(indices, destinations, static_cast<std::byte*>(out));
    }
  }

  void prefetch(std::int64_t index) const {
    if (!line_starts_.empty()) prefetch_run(first() + index * row_stride_, line_bytes());
  }

 private:
  [[nodiscard]] const std::byte* first() const {
    return static_cast<const std::byte*>(tensor_.storage().data()) +
           tensor_.storage_offset() * width_;
  }

  [[nodiscard]] std::int64_t line_bytes() const { return (line_length_ - 1) * step_ + width_; }

  template <std::int64_t Width>
  void gather_as(std::span<const std::int64_t> indices, std::span<const std::int64_t> destinations,
                 std::byte* out) const {
    const std::byte* const rows = first();
    const std::int64_t length = line_length_;
    const std::int64_t step = step_;
    for (std::size_t i = 0, asked = 1; i < indices.size(); ++i) {
      for (; asked < std::min(i + rows_prefetched_ahead, indices.size()); ++asked) {
        prefetch_run(rows + indices[asked] * row_stride_, line_bytes());
      }
      std::byte* to = out + destinations[i] * std::ssize(line_starts_) * length * Width;
      for (const std::int64_t start : line_starts_) {
        const std::byte* from = rows + indices[i] * row_stride_ + start;
        if (step == Width && length > 1) {
          std::memcpy(to, from, length * Width);
        } else {
          for (std::int64_t k = 0; k < length; ++k)
            std::memcpy(to + k * Width, from + k * step, Width);
        }
        to += length * Width;
      }
    }
  }

  at::Tensor tensor_;
  std::int64_t width_;  // These are in bytes.
  std::int64_t row_stride_;
  std::int64_t step_;
  std::size_t reach_;
  std::vector<std::int64_t> line_starts_;
  std::int64_t line_length_ = 1;
};

at::Tensor checked_column(const Value& name, const Value& value) {
  const auto refuse = [&](const auto&... parts) {
    fail(describe(name), " cannot be a field of a tensor_dataset: ", parts...);
  };
  if (name.kind() != Value::Kind::string) refuse("its name is not a string");
  if (value.kind() != Value::Kind::tensor) refuse("it is ", describe(value.kind()));
  const auto tensor = value.as<at::Tensor>();
  if (!tensor.defined() || tensor.dim() == 0) refuse("it has no dimension to count examples");
  if (!tensor.is_cpu() || tensor.layout() != at::kStrided || tensor.is_nested()) {
    refuse("it is not a dense tensor on the CPU");
  }
  return tensor.detach();
}

// It is not constant: its tensors are the user's, who may write to them between loops.
class TensorDataset final : public BuiltIn<> {
 public:
  explicit TensorDataset(const Dict& tensors) {
    if (tensors.empty()) fail("a tensor_dataset needs at least one tensor");
    for (const auto& [name, value] : tensors) {
      const at::Tensor& tensor = columns_.emplace_back(checked_column(name, value)).tensor();
      fields_.push_back(
          {name.as<std::string>(), tensor.scalar_type(), tensor.sizes().slice(1).vec()});
      if (tensor.size(0) != size()) {
        fail(quote(fields_.back().name), " has ", tensor.size(0), " examples, but ",
             quote(fields_.front().name), " has ", size());
      }
    }
  }

  [[nodiscard]] std::int64_t size() const override { return columns_.front().tensor().size(0); }
  [[nodiscard]] std::vector<Field> fields() const override { return fields_; }
  [[nodiscard]] std::string fingerprint() const override { return concat(size(), " rows"); }

  void expect(std::int64_t index) const noexcept override {
    if (index < 0 || index >= size()) return;
    for (const Column& column : columns_) column.prefetch(index);
  }

  // Its tensors have no version, so all of their bytes count.
  void add_provenance(Provenance& provenance) const override {
    constexpr std::int64_t piece_bytes = 16 << 20;
    provenance.add_fields(fields_);
    for (const Column& column : columns_) {
      const auto bytes = static_cast<std::int64_t>(column.tensor().nbytes());
      if (bytes == 0) continue;
      const std::int64_t rows = std::max<std::int64_t>(piece_bytes / (bytes / size()), 1);
      for (const at::Tensor& piece : column.tensor().split(rows)) {
        const at::Tensor dense = piece.resolve_conj().resolve_neg().contiguous();
        provenance.recipe.add(
            std::string_view(static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()));
      }
    }
  }

  [[nodiscard]] bool write_rows(const Rows& rows) const override {
    if (std::ranges::any_of(columns_, &Column::is_lazy)) return false;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (!RowAccess::first_row(rows, i).is_wanted) continue;
      columns_[i].gather(rows.indices(), RowAccess::batch_rows(rows),
                         RowAccess::first_row(rows, i).data);
    }
    return true;
  }

 private:
  void write(Row& row) const override {
    const std::array index{row.index()};
    constexpr std::array<std::int64_t, 1> first{0};
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (!row.wants(i)) continue;
      if (columns_[i].is_lazy()) {
        row.tensor(i).copy_(columns_[i].tensor().select(0, row.index()));
      } else {
        columns_[i].gather(index, first, RowAccess::take(row, i).data);
      }
    }
  }

  std::vector<Column> columns_;
  std::vector<Field> fields_;
};

}  // namespace
}  // namespace detail

std::shared_ptr<Dataset> tensor_dataset(const Dict& tensors) {
  return std::make_shared<detail::TensorDataset>(tensors);
}

}  // namespace hodcart
