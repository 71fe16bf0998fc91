// Tensors that Python builds around others: subclasses, nested tensors and DTensors.

#include <ATen/ops/empty.h>

#include <hodcart/detail/graph.hpp>

#include "pickle/literals.hpp"
#include "torch/arguments.hpp"
#include "torch/rebuild.hpp"

namespace hodcart::detail {
namespace {

using Kind = Value::Kind;

/// Each component of a nested tensor takes about this much memory when it is looked at.
constexpr std::uint64_t bytes_per_component = 256;

/// The tensor in a DTensor of which this rank had every element, with no sum still to be taken.
std::optional<at::Tensor> whole_dtensor(Arguments wrapper, const Value& state,
                                        ExpansionBudget& budget) {
  const Value attributes = attributes_in(state);
  if (global_name(nth(wrapper, 0)) != "DTensor" || attributes.is_none()) return std::nullopt;
  const Value local = attributes.as<Dict>().get("_local_tensor").value_or(Value());
  if (local.kind() != Kind::tensor || why_not_dense(held_tensor(local)) != nullptr ||
      held_tensor(local).sizes() != at::IntArrayRef(sizes_in(nth(wrapper, 2)))) {
    return std::nullopt;
  }
  bool is_partial = false;
  for_each_reachable(state, [&](const Value& part) {
    budget.charge(sizeof(Value));
    is_partial =
        is_partial || (part.kind() == Kind::object && object_node(part).name.ends_with("Partial"));
  });
  if (is_partial) return std::nullopt;
  return with_grad_flag(held_tensor(local).variable_data(), nth(wrapper, 7));
}

}  // namespace

void TensorHooks::attach_extras(Value& tensor, const Value& type, const Value& state) {
  const bool is_subclass = !type.is_none() && type.as<Object>().class_name() != "torch.Tensor";
  const bool has_state =
      !state.is_none() && (state.kind() != Kind::dict || !state.as<Dict>().empty());
  if (!is_subclass && !has_state) return;
  const Object extras("", {}, state);
  if (is_subclass) object_node(extras).callee = type;
  set_extras(tensor, extras);
}

// (function, class, the function's arguments, attributes)
std::optional<Value> TensorHooks::rebuild_from_type(const ObjectNode& global, Arguments args) {
  const ObjectNode* inner = as_global(nth(args, 0));
  if (inner == nullptr) return std::nullopt;
  const Arguments passed = elements_of(nth(args, 2));
  std::optional<at::Tensor> stand_in;
  if (inner->name == "_rebuild_njt") {
    stand_in = rebuild_jagged(nth(passed, 0));
  } else if (inner->name == "_rebuild_wrapper_subclass") {
    stand_in = whole_dtensor(passed, nth(args, 3), loading_.budget);
  } else if (inner->module == "torch._utils") {
    std::optional<Value> tensor = call_torch_utils(inner->name, passed);
    if (tensor) attach_extras(*tensor, args[1], nth(args, 3));
    return tensor;
  }
  if (!stand_in) return std::nullopt;
  Value tensor = *stand_in;
  const Value wrapper = make_object(ObjectNode::Form::call, global.module, global.name,
                                    Tuple(std::vector(args.begin(), args.end())));
  set_extras(tensor, Object("", {wrapper}));
  return tensor;
}

// A copy, because a mapped file could change it after it was checked.
std::optional<at::Tensor> TensorHooks::indices_in(const Value& value, std::int64_t dimensions) {
  const auto tensor = value.as<at::Tensor>();
  if (why_not_dense(tensor) != nullptr || tensor.dim() != dimensions || tensor.size(0) == 0) {
    return std::nullopt;
  }
  loading_.budget.charge(byte_count(tensor.numel(), sizeof(std::int64_t)));
  loading_.budget.charge(byte_count(tensor.size(0), bytes_per_component));
  return at::empty(tensor.sizes(), at::kLong).copy_(tensor.detach());
}

// (buffer, sizes, strides, offsets)
std::optional<Value> TensorHooks::rebuild_nested(Arguments args) {
  const auto buffer = nth(args, 0).as<at::Tensor>();
  const std::optional<at::Tensor> sizes = indices_in(nth(args, 1), 2);
  const std::optional<at::Tensor> strides = indices_in(nth(args, 2), 2);
  const std::optional<at::Tensor> offsets = indices_in(nth(args, 3), 1);
  if (why_not_dense(buffer) != nullptr || !sizes || !strides || !offsets) return std::nullopt;
  if (sizes->sizes() != strides->sizes() || sizes->size(0) != offsets->size(0)) {
    fail_damaged("it is damaged: the sizes, strides and offsets of a nested tensor do not match");
  }
  const auto row = [](const at::Tensor& table, std::int64_t index) {
    return at::IntArrayRef(table.const_data_ptr<std::int64_t>() + index * table.size(1),
                           table.size(1));
  };
  std::vector<at::Tensor> components(sizes->size(0));
  for (std::int64_t i = 0; i < std::ssize(components); ++i) {
    components[i] = checked_view({buffer.storage(), buffer.scalar_type()}, row(*sizes, i),
                                 row(*strides, i), offsets->const_data_ptr<std::int64_t>()[i]);
  }
  return with_grad_flag(nested_from_parts(components), buffer.requires_grad());
}

// libtorch has no jagged layout, so it becomes a strided nested tensor over the same memory.
std::optional<at::Tensor> TensorHooks::rebuild_jagged(const Value& keywords) {
  const auto values = keywords["values"].as<at::Tensor>();
  const std::optional<at::Tensor> offsets = indices_in(keywords["offsets"], 1);
  if (why_not_dense(values) != nullptr || !offsets || offsets->size(0) < 2) return std::nullopt;
  const std::optional<at::Tensor> lengths =
      keywords["lengths"].is_none() ? offsets->diff() : indices_in(keywords["lengths"], 1);
  if (!lengths || lengths->size(0) != offsets->size(0) - 1) return std::nullopt;
  const auto ragged = keywords["_ragged_idx"].as<int>() - std::int64_t{1};
  const at::Tensor data = values.detach();
  std::vector<at::Tensor> components(lengths->size(0));
  for (std::size_t i = 0; i < components.size(); ++i) {
    components[i] = data.narrow(ragged, offsets->const_data_ptr<std::int64_t>()[i],
                                lengths->const_data_ptr<std::int64_t>()[i]);
  }
  return with_grad_flag(nested_from_parts(components), keywords["requires_grad"]);
}

}  // namespace hodcart::detail
