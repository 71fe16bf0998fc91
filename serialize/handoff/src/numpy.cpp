#include <algorithm>
#include <hodcart/detail/nodes.hpp>
#include <hodcart/detail/numpy.hpp>

namespace hodcart::detail {
namespace {

using Kind = Value::Kind;

const ObjectNode* numpy_call(const Value& value, std::string_view name) {
  if (value.kind() != Kind::object) return nullptr;
  const auto& object = object_node(value);
  const bool is_numpy = object.module == "numpy" || object.module.starts_with("numpy.");
  return is_numpy && object.name == name && object.args.kind() == Kind::tuple ? &object : nullptr;
}

// Python 2 has one type for both.
bool is_text(const Value& value) {
  return value.kind() == Kind::string || value.kind() == Kind::bytes;
}

std::optional<Value> decoded(at::ScalarType type, std::uint64_t bits) {
  switch (type) {
    case at::kBool:
      return bits != 0;
    case at::kHalf:
      return static_cast<float>(c10::Half(bits, c10::Half::from_bits()));
    case at::kFloat:
      return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    case at::kDouble:
      return std::bit_cast<double>(bits);
    case at::kChar:
    case at::kShort:
    case at::kInt:
    case at::kLong: {
      const std::size_t unused = 64 - 8 * c10::elementSize(type);
      return static_cast<std::int64_t>(bits << unused) >> unused;
    }
    default:
      if (at::isComplexType(type) || !std::in_range<std::int64_t>(bits)) return std::nullopt;
      return bits;
  }
}

}  // namespace

// dtype("f4", ...), with the state (version, byte order, ...).
std::optional<NumpyDtype> numpy_dtype(const Value& dtype) {
  static constexpr std::pair<std::string_view, at::ScalarType> codes[]{
      {"b1", at::kBool},         {"i1", at::kChar},          {"i2", at::kShort},
      {"i4", at::kInt},          {"i8", at::kLong},          {"u1", at::kByte},
      {"u2", at::kUInt16},       {"u4", at::kUInt32},        {"u8", at::kUInt64},
      {"f2", at::kHalf},         {"f4", at::kFloat},         {"f8", at::kDouble},
      {"c8", at::kComplexFloat}, {"c16", at::kComplexDouble}};
  const ObjectNode* object = numpy_call(dtype, "dtype");
  if (object == nullptr || object->state.kind() != Kind::tuple) return std::nullopt;
  const std::vector<Value>& args = elements_of(object->args);
  const std::vector<Value>& state = elements_of(object->state);
  if (args.empty() || !is_text(args[0]) || state.size() < 2 || !is_text(state[1])) {
    return std::nullopt;
  }
  for (const auto& [code, type] : codes) {
    if (code == held_text(args[0])) return NumpyDtype{type, held_text(state[1]) == ">"};
  }
  return std::nullopt;
}

// scalar(dtype, bytes)
Value plain(const Value& value) {
  const ObjectNode* scalar = numpy_call(value, "scalar");
  if (scalar == nullptr || elements_of(scalar->args).size() != 2) return value;
  const std::optional<NumpyDtype> dtype = numpy_dtype(elements_of(scalar->args)[0]);
  const Value& data = elements_of(scalar->args)[1];
  if (!dtype || !is_text(data) || held_text(data).size() != c10::elementSize(dtype->type)) {
    return value;
  }
  std::string bytes = held_text(data);
  if (!dtype->is_big_endian) std::ranges::reverse(bytes);
  std::uint64_t bits = 0;
  for (const char byte : bytes) bits = bits << 8 | static_cast<unsigned char>(byte);
  return decoded(dtype->type, bits).value_or(value);
}

}  // namespace hodcart::detail
