#include "torch/arguments.hpp"

#include "torch/dtypes.hpp"

namespace hodcart::detail {

const Value& nth(Arguments args, std::size_t index) {
  if (index >= args.size()) fail_damaged("it is damaged: a tensor is described by too few values");
  return args[index];
}

const std::string& global_name(const Value& value) {
  const ObjectNode* global = as_global(value);
  if (global == nullptr)
    fail_damaged("it is damaged: expected a class or a dtype, found ", describe(value));
  return global->name;
}

at::ScalarType dtype_in(const Value& value) {
  const std::optional<at::ScalarType> dtype = dtype_named(global_name(value));
  if (!dtype) fail_unsupported("this libtorch has no dtype ", quote(global_name(value)));
  if (at::isQIntType(*dtype)) fail_damaged("it is damaged: a plain tensor has a quantized dtype");
  return *dtype;
}

Sizes sizes_in(const Value& value) {
  const Arguments numbers = elements_of(
      value.kind() == Value::Kind::object ? nth(elements_of(object_node(value).args), 0) : value);
  if (numbers.size() > most_dimensions)
    fail_unsupported("a tensor has over ", most_dimensions, " dimensions");
  Sizes sizes;
  for (const Value& number : numbers) sizes.push_back(number.as<std::int64_t>());
  return sizes;
}

// Protocol 1 of Python 2 wrote a bool as an integer.
bool truth_in(const Value& value) {
  return value.kind() == Value::Kind::integer ? value.as<std::int64_t>() != 0 : value.as<bool>();
}

at::Tensor with_grad_flag(at::Tensor tensor, const Value& requires_grad) {
  if (truth_in(requires_grad)) tensor.set_requires_grad(true);
  return tensor;
}

Value parameter(const Value& data, const Value& requires_grad) {
  Value made = with_grad_flag(data.as<at::Tensor>().variable_data(), requires_grad);
  mark_parameter(made, true);
  return made;
}

}  // namespace hodcart::detail
