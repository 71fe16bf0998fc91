#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/nodes.hpp>
#include <hodcart/detail/numpy.hpp>
#include <hodcart/value.hpp>

namespace hodcart {
namespace {

using detail::Access;
using Kind = Value::Kind;

// Releases a container without recursing to the depth of its contents: past a few levels, the
// outermost call takes over what is left.
void release(std::shared_ptr<void> node) noexcept {
  constexpr int deepest_recursion = 64;
  thread_local int depth = 0;
  thread_local std::vector<std::shared_ptr<void>>* postponed = nullptr;

  if (depth == deepest_recursion) {
    try {
      postponed->push_back(std::move(node));
    } catch (const std::bad_alloc&) {
      node.reset();  // With no memory to postpone it, the stack is all that is left.
    }
    return;
  }
  if (++depth > 1) {
    node.reset();
  } else {
    std::vector<std::shared_ptr<void>> rest;
    postponed = &rest;
    node.reset();
    while (!rest.empty()) {
      node = std::move(rest.back());
      rest.pop_back();
      node.reset();
    }
    postponed = nullptr;
  }
  --depth;
}

Value number_in(const Value& object, Kind wanted) {
  Value number = detail::plain(object);
  if (number.kind() != Kind::object) return number;
  detail::fail("expected ", detail::describe(wanted), ", but the value is ",
               detail::describe(object));
}

const char* not_null(const char* text) {
  if (text == nullptr) detail::fail("a null pointer is not a string; write Value() for none");
  return text;
}

}  // namespace

Value::Value(const char* text) : Value(std::string_view(not_null(text))) {}
Value::Value(std::string text) noexcept : kind_(Kind::string) {
  std::construct_at(&data_.text, std::move(text));
}
Value::Value(std::string_view text) : kind_(Kind::string) { std::construct_at(&data_.text, text); }
Value::Value(Bytes bytes) noexcept : kind_(Kind::bytes) {
  std::construct_at(&data_.text, std::move(bytes.data));
}
Value::Value(at::Tensor tensor) noexcept : kind_(Kind::tensor) {
  new (&data_.held) HeldTensor{std::move(tensor)};
}
Value::Value(TypedStorage storage) noexcept : kind_(Kind::storage) {
  std::construct_at(&data_.storage, std::move(storage));
}
Value::Value(c10::Storage storage) noexcept : Value(TypedStorage{std::move(storage)}) {}
Value::Value(const List& list) noexcept : kind_(Kind::list) { Access::hold(*this, list); }
Value::Value(const Tuple& tuple) noexcept : kind_(Kind::tuple) { Access::hold(*this, tuple); }
Value::Value(const Dict& dict) noexcept : kind_(Kind::dict) { Access::hold(*this, dict); }
Value::Value(const Hash& hash) noexcept : kind_(Kind::hash) { Access::hold(*this, hash); }
Value::Value(const Vec& vec) noexcept : kind_(Kind::vec) { Access::hold(*this, vec); }
Value::Value(const AtomicCounter& counter) noexcept : kind_(Kind::atomic_counter) {
  Access::hold(*this, counter);
}
Value::Value(const Object& object) noexcept : kind_(Kind::object) { Access::hold(*this, object); }

Value Value::list_of(std::vector<Value> elements) { return List(std::move(elements)); }

template <class Use>
void Value::with_member(Use use) const {
  if (kind_ < Kind::string) return use(&Data::number);
  if (kind_ >= Kind::list) return use(&Data::link);
  if (kind_ < Kind::tensor) return use(&Data::text);
  return kind_ == Kind::tensor ? use(&Data::held) : use(&Data::storage);
}

Value::Value(const Value& other) : kind_(other.kind_), is_parameter_(other.is_parameter_) {
  with_member([&](auto member) { std::construct_at(&(data_.*member), other.data_.*member); });
}

Value::Value(Value&& other) noexcept { take(other); }

// This one holds none, and afterwards the other does.
void Value::take(Value& other) noexcept {
  kind_ = std::exchange(other.kind_, Kind::none);
  is_parameter_ = other.is_parameter_;
  snapshot_ = std::min(other.snapshot_, detail::Snapshot::if_temporary);
  with_member([&](auto member) {
    std::construct_at(&(data_.*member), std::move(other.data_.*member));
    std::destroy_at(&(other.data_.*member));
  });
  other.data_.number = 0;
}

Value& Value::operator=(Value other) & noexcept {
  const Value old(std::move(*this));
  take(other);
  return *this;
}

void Value::destroy() noexcept {
  if (kind_ >= Kind::list) release(std::move(data_.link.node));
  with_member([&](auto member) { std::destroy_at(&(data_.*member)); });
}

void Value::throw_expected(Kind kind) const {
  detail::fail("expected ", detail::describe(kind), ", but the value is ", detail::describe(kind_));
}

template <>
bool Value::get() const {
  if (kind_ == Kind::object) return number_in(*this, Kind::boolean).get<bool>();
  expect(Kind::boolean);
  return data_.number != 0;
}

template <>
std::int64_t Value::get() const {
  if (kind_ == Kind::object) return detail::held_integer(number_in(*this, Kind::integer));
  return detail::held_integer(*this);
}

template <>
double Value::get() const {
  if (kind_ == Kind::object) return number_in(*this, Kind::real).get<double>();
  if (kind_ == Kind::integer) return static_cast<double>(data_.number);
  expect(Kind::real);
  return std::bit_cast<double>(data_.number);
}

template <>
std::string Value::get() const {
  expect(Kind::string);
  return data_.text;
}

template <>
Bytes Value::get() const {
  expect(Kind::bytes);
  return {data_.text};
}

template <>
at::Tensor Value::get() const {
  return detail::held_tensor(*this);
}

template <>
TypedStorage Value::get() const {
  expect(Kind::storage);
  return data_.storage;
}

template <>
c10::Storage Value::get() const {
  return get<TypedStorage>().storage;
}

template <>
List Value::container(bool is_snapshot) const {
  return Access::handle<List, detail::ListNode>(*this, Kind::list, is_snapshot);
}

template <>
Tuple Value::container(bool is_snapshot) const {
  return Access::handle<Tuple, detail::TupleNode>(*this, Kind::tuple, is_snapshot);
}

template <>
Dict Value::container(bool is_snapshot) const {
  return Access::handle<Dict, detail::DictNode>(*this, Kind::dict, is_snapshot);
}

template <>
Hash Value::get() const {
  return Access::handle<Hash, detail::HashNode>(*this, Kind::hash);
}

template <>
Vec Value::get() const {
  return Access::handle<Vec, detail::VecNode>(*this, Kind::vec);
}

template <>
AtomicCounter Value::get() const {
  return Access::handle<AtomicCounter, std::atomic<std::int64_t>>(*this, Kind::atomic_counter);
}

template <>
Object Value::container(bool is_snapshot) const {
  return Access::handle<Object, detail::ObjectNode>(*this, Kind::object, is_snapshot);
}

Value Value::operator[](const Value& key) const& {
  if (snapshot_ != detail::Snapshot::temporary) return look_up(key);
  return marked(look_up(key), true);
}

Value Value::operator[](const Value& key) && {
  if (snapshot_ == detail::Snapshot::no) return look_up(key);
  return marked(look_up(key), true);
}

void detail::throw_lost_write() {
  fail(
      "this write would be lost: a Hash or Vec gives out a snapshot of a List, Dict or Object; "
      "change "
      "it inside update, or name the snapshot and set it back");
}

Value Value::look_up(const Value& key) const {
  switch (kind_) {
    case Kind::list:
      return as<List>()[key.as<std::int64_t>()];
    case Kind::tuple:
      return as<Tuple>()[key.as<std::int64_t>()];
    case Kind::vec:
      return as<Vec>()[key.as<std::int64_t>()];
    case Kind::dict:
      return as<Dict>()[key];
    case Kind::hash:
      return as<Hash>()[key];
    case Kind::object: {
      const auto& object = detail::object_node(*this);
      if (const Value* contents = detail::wrapped_container(object)) {
        if (contents->kind() == Kind::dict ? contents->as<Dict>().contains(key)
                                           : key.kind() == Kind::integer) {
          return (*contents)[key];
        }
        if (object.state.kind() != Kind::dict) return (*contents)[key];
      }
      if (object.entries.kind() == Kind::dict) {
        if (auto entry = object.entries.as<Dict>().get(key)) return *entry;
      }
      if (object.elements.kind() == Kind::list && key.kind() == Kind::integer) {
        return object.elements[key];
      }
      if (object.state.kind() == Kind::dict) return object.state[key];
      if (key.kind() == Kind::integer) return object.args[key];  // A named tuple.
      [[fallthrough]];
    }
    default:
      detail::fail("cannot look up ", detail::describe(key), " in ", detail::describe(*this));
  }
}

namespace detail {

void throw_out_of_range(const std::string& number, int bits, bool is_signed) {
  fail("the integer ", number, " does not fit in ", bits, is_signed ? " signed" : " unsigned",
       " bits");
}

Value extras_of(const Value& tensor) {
  return has_extras(tensor) ? Access::object_at(Access::data(tensor).held.extras) : Value();
}

void set_extras(Value& tensor, const Value& extras) {
  Access::expect(tensor, Kind::tensor);
  Access::expect(extras, Kind::object);
  Access::data(tensor).held.extras = Link(Access::data(extras).link);
}

const void* identity_of(const Value& value) {
  const auto& data = Access::data(value);
  if (value.kind() >= Kind::list) return data.link.node.get();
  if (value.kind() == Kind::tensor) return data.held.tensor.unsafeGetTensorImpl();
  if (value.kind() == Kind::storage) return data.storage.storage.unsafeGetStorageImpl();
  return nullptr;
}

}  // namespace detail
}  // namespace hodcart
