// Tensors as earlier PyTorch spelled them: by calling a class and then setting a state, as parts of
// other storages, or as NumPy arrays.

#include <ATen/ops/empty.h>
#include <c10/core/GradMode.h>

#include <hodcart/detail/numpy.hpp>

#include "pickle/literals.hpp"
#include "torch/arguments.hpp"
#include "torch/dtypes.hpp"
#include "torch/rebuild.hpp"

namespace hodcart::detail {
namespace {

using Kind = Value::Kind;

struct PickledArray {
  Value data;
  Value dtype;
  Value shape;
  bool is_fortran;
};

std::optional<PickledArray> pickled_array(const Value& value) {
  if (value.kind() != Kind::object) return std::nullopt;
  const auto& array = object_node(value);
  if (array.name == "_reconstruct") {  // Its state is (version, shape, dtype, is_fortran, bytes).
    const Arguments state = elements_of(array.state);
    return PickledArray{nth(state, 4), state[2], state[1], truth_in(state[3])};
  }
  if (array.name != "_frombuffer")
    return std::nullopt;  // Protocol 5: (bytes, dtype, shape, order).
  const Arguments args = elements_of(array.args);
  const bool is_fortran = nth(args, 3).as<std::string>() == "F";
  const bool is_bytearray = args[0].kind() == Kind::object;
  return PickledArray{is_bytearray ? args[0].as<Object>().args()[0] : args[0], args[1], args[2],
                      is_fortran};
}

}  // namespace

c10::Storage storage_view(const c10::Storage& whole, at::ScalarType dtype, std::int64_t first,
                          std::int64_t count) {
  const std::uint64_t start = byte_count(first, c10::elementSize(dtype));
  const std::uint64_t bytes = byte_count(count, c10::elementSize(dtype));
  if (start + bytes > whole.nbytes())
    fail_damaged("it is damaged: a view reaches past its storage");
  if (whole.device_type() != at::kCPU)
    fail_unsupported("load this file of storage views to the CPU");
  return borrowed_storage(static_cast<char*>(whole.mutable_data()) + start, bytes,
                          std::make_shared<c10::Storage>(whole));
}

std::optional<Value> TensorHooks::allocate(const ObjectNode& global, Arguments args) {
  if (!global.module.starts_with("torch")) return std::nullopt;
  const bool is_parameter = global.module == "torch.nn.parameter" && global.name == "Parameter";
  if (is_parameter || (global.module == "torch.autograd.variable" && global.name == "Variable")) {
    const Value data = args.empty() ? at::empty({0}) : args[0];
    if (data.kind() != Kind::tensor) return std::nullopt;
    if (!is_parameter) return held_tensor(data).variable_data();
    return parameter(data,
                     args.size() > 1 ? args[1] : Value(held_tensor(data).is_floating_point()));
  }
  constexpr std::string_view suffix = "Tensor";
  if ((global.module != "torch" && global.module != "torch.cuda") || !args.empty() ||
      !global.name.ends_with(suffix)) {
    return std::nullopt;
  }
  const auto dtype =
      dtype_of_storage_class(global.name.substr(0, global.name.size() - suffix.size()) + "Storage");
  if (!dtype || at::isQIntType(*dtype)) return std::nullopt;
  return at::empty({0}, *dtype);
}

// (requires_grad, volatile, hooks), (storage, offset, sizes, strides), or (data, grad, hooks,
// requires_grad, volatile). The tensor changes in place, because the pickle's memo holds it too.
void TensorHooks::set_state(const at::Tensor& tensor, const Value& state) {
  const Arguments parts = state.kind() == Kind::tuple ? Arguments(elements_of(state)) : Arguments();
  if (parts.size() < 3 || parts.size() > 5)
    damaged("it sets the state of a tensor to ", describe(state));
  if (parts.size() == 3) {
    tensor.set_requires_grad(truth_in(parts[0]));
    return;
  }
  const at::Tensor data = parts.size() == 4 ? rebuild_dense(parts, 1) : parts[0].as<at::Tensor>();
  tensor.set_requires_grad(false);
  if (data.is_meta() && !tensor.is_meta())
    fail_unsupported("load this file of early PyTorch to the CPU");
  tensor.set_data(data);
  tensor.set_requires_grad(parts.size() == 5 && truth_in(parts[3]));
}

std::optional<at::Tensor> TensorHooks::tensor_of_array(const Value& value) {
  const std::optional<PickledArray> array = pickled_array(value);
  const std::optional<NumpyDtype> dtype = array ? numpy_dtype(array->dtype) : std::nullopt;
  if (!dtype) return std::nullopt;
  Sizes sizes = sizes_in(array->shape);
  const std::string& bytes = held_text(array->data);
  if (bytes.size() != byte_count(element_count(sizes), c10::elementSize(dtype->type))) {
    damaged("an array of shape ", at::IntArrayRef(sizes), " has ", bytes.size(), " bytes");
  }
  loading_.budget.charge(bytes.size());
  c10::Storage storage = allocate_storage(bytes.size());
  bytes.copy(static_cast<char*>(storage.mutable_data()), bytes.size());
  if (dtype->is_big_endian) swap_bytes(storage, dtype->type);

  Sizes strides(sizes.size());
  std::int64_t stride = 1;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const std::size_t d = array->is_fortran ? i : sizes.size() - 1 - i;
    strides[d] = std::exchange(stride, stride * std::max<std::int64_t>(sizes[d], 1));
  }
  return view_of(loading_.placed(std::move(storage), "cpu"), dtype->type, sizes, strides, 0);
}

}  // namespace hodcart::detail
