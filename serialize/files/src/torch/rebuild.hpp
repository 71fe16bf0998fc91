#pragma once

#include "pickle/unpickler.hpp"

namespace hodcart::detail {

/// A storage as PyTorch's pickles refer to it.
struct StorageId {
  /// Nothing, for the id that legacy files give to a module's class.
  static std::optional<StorageId> parse(Arguments parts);

  at::ScalarType dtype;
  std::string key;
  std::string location;
  std::uint64_t bytes;
  Value view;  // Old legacy files have (key, offset, count) for a part of a storage.
};

/// A part of a storage on the CPU, as a storage of its own. Old files have those.
c10::Storage storage_view(const c10::Storage& whole, at::ScalarType dtype, std::int64_t first,
                          std::int64_t count);

/// Makes tensors of the calls to PyTorch's `_rebuild` functions.
class TensorHooks : public UnpickleHooks {
 public:
  explicit TensorHooks(Loading& loading) : loading_(loading) {}

  std::optional<Value> call(const ObjectNode& global, Arguments args) final;
  std::optional<Value> allocate(const ObjectNode& global, Arguments args) final;
  void set_state(const at::Tensor& tensor, const Value& state) final;

 protected:
  /// Says that a storage of bytes holds elements of this dtype.
  virtual void retype(const c10::Storage& /*storage*/, at::ScalarType /*dtype*/) {}

  Loading& loading_;

 private:
  std::optional<Value> call_torch_utils(std::string_view name, Arguments args);
  at::Tensor rebuild_dense(Arguments args, int version);
  at::Tensor rebuild_sparse(Arguments args);
  at::Tensor rebuild_quantized(Arguments args);
  at::Tensor channel_numbers(const Value& numbers, at::ScalarType dtype, std::int64_t channels);
  at::Tensor rebuild_for_device(const at::Tensor& data, Arguments args);
  void charge_for_reading(const at::Tensor& tensor);

  // In rebuild_wrapped.cpp. Nothing leaves the call an Object.
  std::optional<Value> rebuild_from_type(const ObjectNode& global, Arguments args);
  std::optional<Value> rebuild_nested(Arguments args);
  std::optional<at::Tensor> rebuild_jagged(const Value& keywords);
  std::optional<at::Tensor> indices_in(const Value& value, std::int64_t dimensions);
  static void attach_extras(Value& tensor, const Value& type, const Value& state);

  // In rebuild_old.cpp.
  std::optional<at::Tensor> tensor_of_array(const Value& value);
};

/// For the formats whose pickles refer to storages by StorageId. A subclass finds them.
class StorageHooks : public TensorHooks {
 public:
  using TensorHooks::TensorHooks;
  Value persistent(Arguments id) final;

 private:
  virtual c10::Storage storage_for(const StorageId& id) = 0;
};

}  // namespace hodcart::detail
