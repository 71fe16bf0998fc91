#pragma once

#include "pickle/pickler.hpp"
#include "saving.hpp"

namespace hodcart::detail {

/// Spells tensors as calls to PyTorch's `_rebuild` functions, and adds their storages to the
/// sources of the save. The key of each is its index there.
class TensorPickler final : public Pickler {
 public:
  TensorPickler(Output& out, Saving& saving, Format format)
      : Pickler(out), saving_(saving), format_(format) {}

  [[nodiscard]] const std::vector<at::ScalarType>& storage_dtypes() const { return dtypes_; }

 private:
  using Memoised = std::optional<std::uint32_t>;
  struct Known {
    at::ScalarType dtype;  // As its id says. Tensors of another dtype name their own.
    Memoised id;
  };

  void write_tensor(const Value& value) override;
  void write_storage(const TypedStorage& storage) override;
  void write_bare(const at::Tensor& tensor, bool requires_grad);
  void write_dense(const at::Tensor& tensor, const Placed& placed, bool requires_grad);
  void write_meta(const at::Tensor& tensor, bool requires_grad);
  void write_sparse(const at::Tensor& tensor, bool requires_grad);
  void write_quantized(const at::Tensor& tensor);
  void write_nested(const at::Tensor& tensor, bool requires_grad);
  void write_view(const at::Tensor& tensor, const Placed& placed, Known& known);
  void write_id(const c10::Storage& storage, const Compaction* part, Known& known);
  void write_no_hooks();
  void begin_call();
  void begin_call(std::string_view function);
  void end_call();
  Placed place(const at::Tensor& tensor);
  void check_shape(const at::Tensor& tensor) const;
  Known& known(const c10::Storage& storage, const Compaction* part, at::ScalarType dtype);

  Saving& saving_;
  Format format_;
  std::vector<at::ScalarType> dtypes_;
  boost::unordered_flat_map<const void*, Known> known_;
  // A storage that only one tensor holds cannot come again, so it needs no memo.
  Known unshared_{};
  // A subclass is rebuilt from (function, class, arguments, attributes). This is the class, from
  // when that tuple is opened until the function has been written.
  Value subclass_;
  // What every tensor repeats is memoised here, without the cost of a look-up.
  Memoised rebuild_v2_, ordered_dict_, storage_tag_, cpu_tag_;
  std::array<Memoised, static_cast<std::size_t>(at::ScalarType::NumOptions)> storage_classes_;
};

}  // namespace hodcart::detail
