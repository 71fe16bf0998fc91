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

struct Access {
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
  /// For what a Hash or Vec gives out.
  static Value given_out(Value snapshot) { return Value::marked(std::move(snapshot), true); }

  /// The text of a string or of bytes, without a copy.
  static const std::string& text(const Value& value) {
    if (value.kind_ != Value::Kind::bytes) value.expect(Value::Kind::string);
    return value.data_.text;
  }
  static const at::Tensor& tensor(const Value& value) {
    value.expect(Value::Kind::tensor);
    return value.data_.held.tensor;
  }
  static std::int64_t integer(const Value& value) {
    value.expect(Value::Kind::integer);
    return value.data_.number;
  }
  /// For a container.
  static bool is_only_holder(const Value& value) { return value.data_.link.node.use_count() == 1; }
  static bool is_parameter(const Value& value) { return value.is_parameter_; }
  static void set_parameter(Value& value, bool is) { value.is_parameter_ = is; }

  /// What Python had attached to a tensor, as an Object whose callee is the tensor's class and
  /// whose state is its attributes. If the tensor stands for a wrapper, that is the one argument.
  static bool has_extras(const Value& value) {
    return value.kind_ == Value::Kind::tensor && value.data_.held.extras.node != nullptr;
  }
  /// None if there are none.
  static Value extras(const Value& tensor);
  static void set_extras(Value& tensor, const Value& extras);

  /// A container's link, or that to a tensor's extras. Null for any other value.
  static Link* link(Value& value) {
    if (value.kind_ >= Value::Kind::list) return &value.data_.link;
    return has_extras(value) ? &value.data_.held.extras : nullptr;
  }

  /// The address that makes a tensor, storage or container itself; null for other kinds.
  static const void* identity(const Value& value);
};

OrderedDictParts& ordered_dict_parts(const Dict& dict);

/// The elements of a List or a Tuple. Throws Error for other kinds.
const std::vector<Value>& elements_of(const Value& sequence);

/// The Dict, List or Tuple that Python's Counter, torch.Size and their like pass to their
/// constructor. Null for any other Object.
const Value* wrapped_container(const ObjectNode& object);

}  // namespace hodcart::detail
