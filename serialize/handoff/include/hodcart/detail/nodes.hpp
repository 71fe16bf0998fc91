#pragma once

// What lies behind a Value and its unlocked containers, for hodcart's own sources.

#include <hodcart/shared_containers.hpp>

namespace hodcart::detail {

struct ListNode {
  std::vector<Value> elements;
};

struct TupleNode {
  /// Brings `hash` and `weight` into line with the elements.
  void reset_summary();

  std::vector<Value> elements;
  // Both are kept because tuples that share parts would take exponential time to walk.
  std::atomic<std::size_t> hash = 0;  // 0 until it is first used as a key.
  std::size_t weight = 1;  // The values in it at any depth, counted up to just past a key's limit.
};

/// How a file spelled an Object, so that it can be written back as it came.
struct ObjectNode {
  enum class Form : std::uint8_t {
    call,          // name(*args), or callee(*args) when the callee is not a plain name
    name,          // the class or function itself
    allocation,    // name.__new__(name, *args, **keywords)
    big_integer,   // args[0] is its two's complement, little-endian
    lua_instance,  // args[0] is its class's version
    lua_function,  // args are its tag and bytecode; the state is its upvalues
  };

  Form form = Form::call;
  std::string module{};  // Apart from the name, because a name may hold dots too.
  std::string name{};
  Value callee{};
  Value args = Tuple();
  Value keywords{};
  Value state{};
  Value elements{};  // A List, for a subclass of list or a deque.
  Value entries{};   // A Dict, for a subclass of dict.

  [[nodiscard]] auto parts() {
    return std::array{&callee, &args, &keywords, &state, &elements, &entries};
  }
};

/// What Python's OrderedDict has beyond a dict.
struct OrderedDictParts {
  bool is_ordered = false;
  Value attributes{};  // A state_dict keeps its `_metadata` here.
};

/// The one friend of Value and its containers. Other libraries use the functions below it.
struct Access {
  static auto& data(auto& value) { return value.data_; }
  static auto& parameter_flag(auto& value) { return value.is_parameter_; }
  static void expect(const Value& value, Value::Kind kind) { value.expect(kind); }

  template <class Node>
  static Node& node(const Handle<Node>& handle) {
    return *handle.node_;
  }
  template <class Node>
  static Node& node(const Value& value) {
    value.expect(Value::Kind::object, value.kind_ >= Value::Kind::list);
    return *static_cast<Node*>(value.data_.link.node.get());
  }
  template <class Node>
  static void hold(Value& value, const Handle<Node>& handle) noexcept {
    std::construct_at(&value.data_.link, handle.node_);
  }
  template <class Container, class Node>
  static Container handle(const Value& value, Value::Kind kind, bool is_snapshot = false) {
    value.expect(kind);
    return Container(std::static_pointer_cast<Node>(value.data_.link.owner()), is_snapshot);
  }
  static Value object_at(const Link& link) {
    Value object;
    std::construct_at(&object.data_.link, link);
    object.kind_ = Value::Kind::object;
    return object;
  }
  /// None, a bool or a number, from its bits.
  static Value plain_value(Value::Kind kind, std::int64_t bits) {
    Value value;
    value.kind_ = kind;
    value.data_.number = bits;
    return value;
  }
  /// For what a Hash or Vec gives out.
  static Value given_out(Value snapshot) { return Value::marked(std::move(snapshot), true); }
};

inline ObjectNode& object_node(const Value& object) { return Access::node<ObjectNode>(object); }
inline ObjectNode& object_node(const Object& object) { return Access::node(object); }
inline ListNode& list_node(const Value& list) { return Access::node<ListNode>(list); }
inline TupleNode& tuple_node(const Value& tuple) { return Access::node<TupleNode>(tuple); }

/// The text of a string or of bytes, without a copy.
inline const std::string& held_text(const Value& value) {
  if (value.kind() != Value::Kind::bytes) Access::expect(value, Value::Kind::string);
  return Access::data(value).text;
}
inline const at::Tensor& held_tensor(const Value& value) {
  Access::expect(value, Value::Kind::tensor);
  return Access::data(value).held.tensor;
}
inline std::int64_t held_integer(const Value& value) {
  Access::expect(value, Value::Kind::integer);
  return Access::data(value).number;
}

/// The address that makes a tensor, storage or container itself; null for other kinds.
const void* identity_of(const Value& value);

inline bool is_only_holder(const Value& container) {
  return Access::data(container).link.node.use_count() == 1;
}

/// Whether the tensor is Python's `nn.Parameter`.
inline bool holds_parameter(const Value& value) { return Access::parameter_flag(value); }
inline void mark_parameter(Value& value, bool is) { Access::parameter_flag(value) = is; }

/// What Python had attached to a tensor, as an Object whose callee is the tensor's class and
/// whose state is its attributes. If the tensor stands for a wrapper, that is the one argument.
inline bool has_extras(const Value& value) {
  return value.kind() == Value::Kind::tensor && Access::data(value).held.extras.node != nullptr;
}
/// None if there are none.
Value extras_of(const Value& tensor);
void set_extras(Value& tensor, const Value& extras);

/// A container's link, or that to a tensor's extras. Null for any other value.
inline Link* link_of(Value& value) {
  if (value.kind() >= Value::Kind::list) return &Access::data(value).link;
  return has_extras(value) ? &Access::data(value).held.extras : nullptr;
}

OrderedDictParts& ordered_dict_parts(const Dict& dict);

/// The elements of a List or a Tuple. Throws Error for other kinds.
const std::vector<Value>& elements_of(const Value& sequence);

/// The Dict, List or Tuple that Python's Counter, torch.Size and their like pass to their
/// constructor. Null for any other Object.
const Value* wrapped_container(const ObjectNode& object);

}  // namespace hodcart::detail
