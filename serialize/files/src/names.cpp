#include <boost/unordered/unordered_flat_set.hpp>
#include <hodcart/detail/contents.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/names.hpp>
#include <hodcart/detail/nodes.hpp>
#include <hodcart/detail/numpy.hpp>
#include <hodcart/detail/tensor_parts.hpp>

namespace hodcart::detail {
namespace {

using Kind = Value::Kind;
using Form = ObjectNode::Form;

template <class Entries>
Named by_key(const Entries& entries) {
  Named named;
  named.reserve(entries.size());
  for (const auto& [key, value] : entries) named.emplace_back(key_text(key), value);
  return named;
}

Named by_index(const std::vector<Value>& elements, std::int64_t first) {
  Named named;
  named.reserve(elements.size());
  for (const Value& element : elements) named.emplace_back(std::to_string(first++), element);
  return named;
}

boost::unordered_flat_set<std::string> strings_in_set(const Value& set) {
  boost::unordered_flat_set<std::string> strings;
  if (set.kind() != Kind::object) return strings;
  for (const Value& argument : set.as<Object>().args()) {
    if (argument.kind() != Kind::list) continue;
    for (const Value& element : elements_of(argument)) strings.insert(key_text(element));
  }
  return strings;
}

Value module_members(const Dict& attributes) {
  const auto transient =
      strings_in_set(attributes.get("_non_persistent_buffers_set").value_or(Value()));
  Dict named;
  for (const char* group : {"_parameters", "_buffers", "_modules"}) {
    const Value members = attributes.get(group).value_or(Value());
    if (members.kind() != Kind::dict) return {};
    for (const auto& [name, member] : members.as<Dict>()) {
      if (!member.is_none() && !transient.contains(key_text(name))) named.set(name, member);
    }
  }
  return named;
}

// An Object is told apart from others by its plain arguments.
std::string object_key_text(const ObjectNode& object) {
  const std::vector<Value>& args = elements_of(object.args);
  constexpr std::size_t longest = 300;
  std::string text;
  for (std::size_t i = 0; i < args.size() && text.size() < longest && i < longest; ++i) {
    if (args[i].kind() > Kind::bytes) continue;
    text += (text.empty() ? "" : ", ") +
            (args[i].kind() == Kind::bytes ? quote(held_text(args[i])) : describe(args[i]));
  }
  return object.name.substr(0, longest) + '(' + text + ')';
}

}  // namespace

std::string key_text(const Value& key) {
  if (key.kind() == Kind::string || key.kind() == Kind::bytes) return held_text(key);
  if (key.kind() == Kind::none) return "None";
  if (plain(key).kind() == Kind::object) return object_key_text(object_node(key));
  if (key.kind() != Kind::tuple) return describe(key);
  std::string text;
  for (const Value& part : elements_of(key)) {
    text += (text.empty() ? "" : ", ") +
            (part.kind() == Kind::string ? '\'' + key_text(part) + '\'' : key_text(part));
  }
  return '(' + text + (elements_of(key).size() == 1 ? ",)" : ")");
}

std::string joined(std::string_view prefix, std::string_view name) {
  return std::string(prefix).append(prefix.empty() ? "" : ".").append(name);
}

Value attributes_in(const Value& state) {
  if (state.kind() == Kind::dict) return state;
  if (state.kind() != Kind::tuple || elements_of(state).size() != 2) return {};
  Dict attributes;
  for (const Value& half : elements_of(state)) {
    if (half.is_none()) continue;
    if (half.kind() != Kind::dict) return {};
    for (const auto& [name, attribute] : half.as<Dict>()) attributes.set(name, attribute);
  }
  return attributes;
}

Value named_part(const Object& handle) {
  const ObjectNode& object = object_node(handle);
  if (object.form == Form::lua_function) return {};
  if (!object.entries.is_none()) return object.entries;
  if (!object.elements.is_none()) return object.elements;
  if (const Value* contents = wrapped_container(object)) return *contents;

  const std::vector<Value>& args = elements_of(object.args);
  // torch.compile and torch.fx pass their module, or its attributes, as an argument.
  if (object.name == "OptimizedModule" && !args.empty()) return Dict{{"_orig_mod", args[0]}};
  if (object.name == "reduce_graph_module" && !args.empty() && args[0].kind() == Kind::dict) {
    return module_members(args[0].as<Dict>());
  }
  // A subclass of Tensor that wraps others, such as a shard of a DTensor.
  if (object.name.starts_with("_rebuild_from_type") && args.size() == 4) {
    return attributes_in(args[3]);
  }

  Value state = object.state;
  // A class with slots has a pair as its state, and its attributes are the first.
  if (state.kind() == Kind::tuple && elements_of(state).size() == 2) state = state[0];
  if (state.kind() == Kind::dict) {
    const Value members = module_members(state.as<Dict>());
    return members.is_none() ? state : members;
  }
  if (object.form == Form::lua_instance && state.kind() == Kind::list) return state;
  const bool is_named_tuple = object.form == Form::allocation && !args.empty();
  return is_named_tuple ? object.args : Value();
}

std::optional<Named> children(const Value& value, int first_index) {
  switch (value.kind()) {
    case Kind::list:
    case Kind::tuple:
      return by_index(elements_of(value), first_index);
    case Kind::vec:
      return by_index(value.as<Vec>().items(), first_index);
    case Kind::dict:
      return by_key(value.as<Dict>());
    case Kind::hash: {
      Named named = by_key(value.as<Hash>().items());
      std::ranges::sort(named, {}, &Named::value_type::first);
      return named;
    }
    case Kind::object:
      return children(named_part(value.as<Object>()), first_index);
    default:
      return std::nullopt;
  }
}

std::optional<Named> children_or_components(const Value& value, int first_index) {
  const bool is_nested = value.kind() == Kind::tensor && held_tensor(value).is_nested();
  return children(is_nested ? nested_parts(held_tensor(value)) : value, first_index);
}

Value attribute_of(const Value& dict, std::string_view name) {
  if (dict.kind() != Kind::dict) return {};
  const Value& attributes = ordered_dict_parts(dict.as<Dict>()).attributes;
  return attributes.kind() == Kind::dict ? attributes.as<Dict>().get(name).value_or(Value())
                                         : Value();
}

void set_attribute(const Dict& dict, std::string_view name, const Value& value) {
  Value& attributes = ordered_dict_parts(dict).attributes;
  if (attributes.kind() != Kind::dict) attributes = Dict();
  attributes.as<Dict>().set(name, value);
}

}  // namespace hodcart::detail
