#include "torch/rebuild.hpp"

#include <ATen/ops/_empty_affine_quantized.h>
#include <ATen/ops/_empty_per_channel_affine_quantized.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/tensor.h>

#include "torch/arguments.hpp"
#include "torch/dtypes.hpp"

namespace hodcart::detail {
namespace {

using Kind = Value::Kind;

void set_lazy_bits(const at::Tensor& tensor, const Value& bits) {
  if (bits.is_none()) return;
  for (const auto& [name, is_set] : bits.as<Dict>()) {
    if (name.as<std::string>() == "conj" && tensor.is_complex()) {
      tensor._set_conj(truth_in(is_set));
    } else if (name.as<std::string>() == "neg") {
      tensor._set_neg(truth_in(is_set));
    } else {
      fail_unsupported("a tensor has the flag ", describe(name), ", which hodcart does not know");
    }
  }
}

}  // namespace

std::optional<StorageId> StorageId::parse(Arguments parts) {
  if (nth(parts, 0).as<std::string>() == "module" && parts.size() > 1) return std::nullopt;
  const std::optional<at::ScalarType> dtype = dtype_of_storage_class(global_name(nth(parts, 1)));
  if (!dtype)
    fail_unsupported("hodcart does not know the storage class ", quote(global_name(parts[1])));
  constexpr std::size_t longest_name = 255;
  for (const std::size_t name : {2, 3}) {
    if (nth(parts, name).kind() != Kind::string || held_text(parts[name]).size() > longest_name) {
      fail_damaged("it is damaged: a storage's key or device is ", describe(parts[name]));
    }
  }
  return StorageId{*dtype, held_text(parts[2]), held_text(parts[3]),
                   byte_count(nth(parts, 4).as<std::int64_t>(), c10::elementSize(*dtype)),
                   parts.size() > 5 ? parts[5] : Value()};
}

Value StorageHooks::persistent(Arguments id) {
  const std::optional<StorageId> storage = StorageId::parse(id);
  if (!storage) return id[1].as<Object>();
  return TypedStorage{storage_for(*storage), storage->dtype};
}

std::optional<Value> TensorHooks::call(const ObjectNode& global, Arguments args) {
  if (global.module == "torch._utils") return call_torch_utils(global.name, args);
  if (global.module == "torch._tensor" || global.module == "torch.tensor") {
    if (global.name.starts_with("_rebuild_from_type")) return rebuild_from_type(global, args);
  }
  if (std::optional<Value> tensor = allocate(global, args)) return tensor;
  return UnpickleHooks::call(global, args);
}

std::optional<Value> TensorHooks::call_torch_utils(std::string_view name, Arguments args) {
  if (name == "_rebuild_tensor_v2") return rebuild_dense(args, 2);
  if (name == "_rebuild_tensor_v3") return rebuild_dense(args, 3);
  if (name == "_rebuild_tensor") return rebuild_dense(args, 1);
  if (name == "_rebuild_sparse_tensor") return rebuild_sparse(args);
  if (name == "_rebuild_qtensor") return rebuild_quantized(args);
  if (name == "_rebuild_meta_tensor_no_storage") {
    const Sizes sizes = sizes_in(nth(args, 1));
    element_count(sizes);
    const auto options = at::TensorOptions(dtype_in(args[0])).device(at::kMeta);
    return with_grad_flag(at::empty_strided(sizes, sizes_in(nth(args, 2)), options), nth(args, 3));
  }
  if (name == "_rebuild_nested_tensor") return rebuild_nested(args);
  if (name == "_rebuild_device_tensor_from_numpy" || name == "_rebuild_xla_tensor") {
    const std::optional<at::Tensor> data = tensor_of_array(nth(args, 0));
    return data ? std::optional<Value>(rebuild_for_device(*data, args)) : std::nullopt;
  }
  if (args.empty() || args[0].kind() != Kind::tensor) return std::nullopt;
  if (name == "_rebuild_device_tensor_from_cpu_tensor") {
    return rebuild_for_device(args[0].as<at::Tensor>(), args);
  }
  if (!name.starts_with("_rebuild_parameter")) return std::nullopt;
  Value made = parameter(args[0], nth(args, 1));
  if (args.size() > 3) attach_extras(made, {}, args[3]);
  return made;
}

// (data, dtype, device, requires_grad)
at::Tensor TensorHooks::rebuild_for_device(const at::Tensor& data, Arguments args) {
  const at::ScalarType dtype = dtype_in(nth(args, 1));
  if (dtype != data.scalar_type()) charge_for_reading(data);
  return with_grad_flag(data.variable_data().to(dtype), nth(args, 3));
}

// (storage, offset, sizes, strides), then from version 2 (requires_grad, hooks), then in version 3
// a dtype, and last the optional flags.
at::Tensor TensorHooks::rebuild_dense(Arguments args, int version) {
  auto storage = nth(args, 0).as<TypedStorage>();
  if (version == 3) {
    const bool is_untyped = storage.dtype == at::kByte;
    storage.dtype = dtype_in(nth(args, 6));
    if (is_untyped) retype(storage.storage, storage.dtype);
  }
  if (at::isQIntType(storage.dtype))
    fail_damaged("it is damaged: a plain tensor has a quantized storage");
  at::Tensor tensor = checked_view(storage, sizes_in(nth(args, 2)), sizes_in(nth(args, 3)),
                                   args[1].as<std::int64_t>());
  if (version == 1) return tensor;
  if (const std::size_t flags = 4 + version; flags < args.size())
    set_lazy_bits(tensor, args[flags]);
  return with_grad_flag(std::move(tensor), nth(args, 4));
}

void TensorHooks::charge_for_reading(const at::Tensor& tensor) {
  if (tensor.layout() != at::kStrided || tensor.is_nested()) {
    fail_damaged("it is damaged: a sparse or nested tensor is part of another");
  }
  loading_.budget.charge(tensor.nbytes());
}

// (layout, (indices..., values, sizes, and for COO perhaps is_coalesced)). libtorch writes
// (layout's number, sizes, requires_grad, indices..., values, hooks).
at::Tensor TensorHooks::rebuild_sparse(Arguments args) {
  const bool is_from_libtorch = nth(args, 0).kind() == Kind::integer;
  const std::optional<at::Layout> layout =
      is_from_libtorch ? static_cast<at::Layout>(args[0].as<std::int8_t>())
                       : sparse_layout_named(args[0].as<Object>().args()[0].as<std::string>());
  if (!layout || !is_sparse_layout(*layout))
    fail_unsupported("a sparse tensor has an unknown layout");
  const std::size_t count = layout == at::kSparse ? 2 : 3;
  const Arguments data = is_from_libtorch ? args : Arguments(elements_of(nth(args, 1)));
  std::vector<at::Tensor> parts;
  for (std::size_t i = 0; i < count; ++i) {
    parts.push_back(nth(data, i + (is_from_libtorch ? 3 : 0)).as<at::Tensor>().variable_data());
    charge_for_reading(parts.back());
  }
  const Sizes sizes = sizes_in(nth(data, is_from_libtorch ? 1 : count));
  const bool is_coalesced =
      !is_from_libtorch && count == 2 && data.size() > 3 && !data[3].is_none() && truth_in(data[3]);

  if (!loading_.is_outline) check_sparse(*layout, parts, sizes, is_coalesced);
  return with_grad_flag(sparse_from_parts(*layout, parts, sizes, is_coalesced),
                        is_from_libtorch && truth_in(args[2]));
}

at::Tensor TensorHooks::channel_numbers(const Value& numbers, at::ScalarType dtype,
                                        std::int64_t channels) {
  at::Tensor tensor;
  if (numbers.kind() == Kind::tensor) {
    tensor = numbers.as<at::Tensor>();
  } else {
    std::vector<double> listed;
    for (const Value& number : elements_of(numbers)) listed.push_back(number.as<double>());
    tensor = at::tensor(listed).to(dtype);
  }
  charge_for_reading(tensor);
  if (tensor.dim() != 1 || tensor.size(0) != channels) {
    fail_damaged("it is damaged: a quantized tensor has ", channels,
                 " channels, but scales or zero points "
                 "of shape ",
                 tensor.sizes());
  }
  return tensor;
}

// (storage, offset, sizes, strides, (scheme, scales, zero points, perhaps an axis), ...)
at::Tensor TensorHooks::rebuild_quantized(Arguments args) {
  const auto storage = nth(args, 0).as<TypedStorage>();
  const Sizes sizes = sizes_in(nth(args, 2));
  const Sizes strides = sizes_in(nth(args, 3));
  const auto offset = args[1].as<std::int64_t>();
  check_view(storage, sizes, strides, offset);

  const Arguments quantizer = elements_of(nth(args, 4));
  const std::string& scheme = global_name(nth(quantizer, 0));
  const auto options = at::TensorOptions(storage.dtype).device(storage.storage.device());
  at::Tensor tensor;
  if (scheme == "per_tensor_affine") {
    tensor = at::_empty_affine_quantized({0}, options, nth(quantizer, 1).as<double>(),
                                         nth(quantizer, 2).as<std::int64_t>());
  } else if (scheme.starts_with("per_channel_affine")) {
    const auto axis = nth(quantizer, 3).as<std::int64_t>();
    if (axis < 0 || axis >= std::ssize(sizes))
      fail_damaged("a quantized tensor has no axis ", axis);
    const bool is_float = scheme.ends_with("float_qparams");
    tensor = at::_empty_per_channel_affine_quantized(
        {0}, channel_numbers(quantizer[1], is_float ? at::kFloat : at::kDouble, sizes[axis]),
        channel_numbers(quantizer[2], is_float ? at::kFloat : at::kLong, sizes[axis]), axis,
        options);
  } else {
    fail_unsupported("hodcart does not know the quantization scheme ", quote(scheme));
  }
  tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(storage.storage);
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(at::IntArrayRef(sizes), strides, offset);
  return tensor;
}

}  // namespace hodcart::detail
