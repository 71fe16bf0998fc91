#include "pickle/pickler.hpp"

#include <bit>
#include <boost/locale/encoding_utf.hpp>

#include "text.hpp"

namespace hodcart::detail {
namespace {

using Kind = Value::Kind;
using Form = ObjectNode::Form;

bool is_hashable(const Value& key) {
  if (key.kind() == Kind::tuple) return std::ranges::all_of(elements_of(key), is_hashable);
  return key.kind() != Kind::list && key.kind() != Kind::dict && key.kind() != Kind::hash &&
         key.kind() != Kind::vec;
}

bool has_bool(const Value& key) {
  if (key.kind() == Kind::tuple) return std::ranges::any_of(elements_of(key), has_bool);
  return key.kind() == Kind::boolean;
}

Value with_bools_as_numbers(const Value& key) {
  if (key.kind() == Kind::boolean) return key.as<bool>() ? 1 : 0;
  if (key.kind() != Kind::tuple) return key;
  std::vector<Value> parts;
  for (const Value& part : elements_of(key)) parts.push_back(with_bools_as_numbers(part));
  return Tuple(std::move(parts));
}

}  // namespace

void Pickler::write_pickle(const Value& root) {
  out_.numbers(Op::proto, std::uint8_t{2});
  write(root);
  op(Op::stop);
}

void Pickler::write_tensor(const Value& /*tensor*/) {
  path_.refuse("is a tensor, which this pickle cannot hold");
}

void Pickler::write_storage(const TypedStorage& /*storage*/) {
  path_.refuse("is a storage, which a tensor table cannot hold");
}

void Pickler::integer(std::int64_t number) {
  if (std::in_range<std::uint8_t>(number)) {
    out_.numbers(Op::binint1, static_cast<std::uint8_t>(number));
  } else if (std::in_range<std::uint16_t>(number)) {
    out_.numbers(Op::binint2, static_cast<std::uint16_t>(number));
  } else if (std::in_range<std::int32_t>(number)) {
    out_.numbers(Op::binint, static_cast<std::int32_t>(number));
  } else {
    out_.numbers(Op::long1, std::uint8_t{sizeof(number)}, number);
  }
}

void Pickler::string(std::string_view text) {
  if (!std::in_range<std::uint32_t>(text.size())) path_.refuse("is longer than a pickle's 4 GiB");
  out_.numbers(Op::binunicode, static_cast<std::uint32_t>(text.size()));
  out_.write(text);
}

void Pickler::integers(at::IntArrayRef numbers) {
  op(Op::mark);
  for (const std::int64_t number : numbers) integer(number);
  op(Op::tuple);
}

void Pickler::global(std::string_view module, std::string_view name) {
  const std::string lines = std::string(module).append("\n").append(name).append("\n");
  if (module.empty() || name.empty() || std::ranges::count(lines, '\n') != 2 || !is_utf8(lines)) {
    path_.refuse("is of the class ", quote(joined(module, name)), ", which Python cannot name");
  }
  once(globals_[lines], [&] {
    op(Op::global);
    out_.write(lines);
  });
}

std::uint32_t Pickler::put() {
  if (std::in_range<std::uint8_t>(memo_size_)) {
    out_.numbers(Op::binput, static_cast<std::uint8_t>(memo_size_));
  } else {
    out_.numbers(Op::long_binput, memo_size_);
  }
  return memo_size_++;
}

void Pickler::get(std::uint32_t index) {
  if (std::in_range<std::uint8_t>(index)) {
    out_.numbers(Op::binget, static_cast<std::uint8_t>(index));
  } else {
    out_.numbers(Op::long_binget, index);
  }
}

void Pickler::remember(const Value& value) {
  memo_.emplace(identity_of(value), put());
  memoised_.push_back(value);
}

// A tuple or a call is made after its parts. If a cycle led from those back to it, it has been made
// already, and that one has to be used.
void Pickler::remember_or_replace(const Value& value) {
  const auto found = memo_.find(identity_of(value));
  if (found == memo_.end()) return remember(value);
  op(Op::pop);
  get(found->second);
}

void Pickler::write(const Value& value) {
  switch (value.kind()) {
    case Kind::none:
      return op(Op::none);
    case Kind::boolean:
      return boolean(value.as<bool>());
    case Kind::integer:
      return integer(held_integer(value));
    case Kind::real:
      return out_.numbers(Op::binfloat,
                          __builtin_bswap64(std::bit_cast<std::uint64_t>(value.as<double>())));
    case Kind::string:
      if (!is_utf8(held_text(value), Surrogates::allow)) {
        path_.refuse("is a string that is not UTF-8; store it as hodcart::Bytes");
      }
      return string(held_text(value));
    case Kind::bytes:
      return write_bytes(held_text(value));
    case Kind::storage:
      return write_storage(value.as<TypedStorage>());
    case Kind::atomic_counter:
      return integer(value.as<AtomicCounter>().get());
    default:
      const auto found = memo_.find(identity_of(value));
      return found == memo_.end() ? write_new(value) : get(found->second);
  }
}

// Protocol 2 has no bytes, and spells them as text whose code points are the bytes.
void Pickler::write_bytes(const std::string& bytes) {
  std::u16string points;
  for (const char byte : bytes) points += static_cast<unsigned char>(byte);
  global("_codecs", "encode");
  string(boost::locale::conv::utf_to_utf<char>(points));
  string("latin1");
  out_.numbers(Op::tuple2, Op::reduce);
}

void Pickler::write_new(const Value& value) {
  if (value.kind() == Kind::tensor) {
    write_tensor(value);
    return has_extras(value) ? remember_or_replace(value) : remember(value);
  }
  one_level_down(depth_, [&] {
    if (value.kind() == Kind::tuple) return write_tuple(value);
    if (value.kind() == Kind::object) return write_object(value);
    if (value.kind() == Kind::dict || value.kind() == Kind::hash) return write_dict(value);
    op(Op::empty_list);
    remember(value);
    if (value.kind() == Kind::vec) return write_elements(value.as<Vec>().items());
    write_elements(elements_of(value));
  });
}

void Pickler::write_each(const std::vector<Value>& elements) {
  op(Op::mark);
  for (std::size_t i = 0; i < elements.size(); ++i) {
    const Value index = i;
    const KeyPath::Step step(path_, index);
    write(elements[i]);
  }
}

void Pickler::write_tuple(const Value& tuple) {
  if (elements_of(tuple).empty()) return op(Op::empty_tuple);
  write_each(elements_of(tuple));
  op(Op::tuple);
  remember_or_replace(tuple);
}

void Pickler::write_elements(const std::vector<Value>& elements) {
  if (elements.empty()) return;
  write_each(elements);
  op(Op::appends);
}

template <class Entries>
void Pickler::write_entries(const Entries& entries) {
  if (entries.empty()) return;
  constexpr std::size_t batch = 1000;  // As in Python. It keeps a reader's stack in the cache.
  std::size_t count = 0;
  bool has_bool_key = false;
  op(Op::mark);
  for (const auto& [key, value] : entries) {
    if (count > 0 && count % batch == 0) out_.numbers(Op::setitems, Op::mark);
    ++count;
    if (!is_hashable(key)) path_.refuse("has a container as a key, which Python does not allow");
    has_bool_key = has_bool_key || has_bool(key);
    const KeyPath::Step step(path_, key);
    write(key);
    write(value);
  }
  op(Op::setitems);
  if (!has_bool_key) return;
  Dict as_in_python;
  for (const auto& [key, value] : entries) as_in_python.set(with_bools_as_numbers(key), {});
  if (as_in_python.size() < entries.size()) {
    path_.refuse("has a bool and a number as keys, which Python would take for one");
  }
}

void Pickler::write_dict(const Value& value) {
  const OrderedDictParts parts =
      value.kind() == Kind::dict ? ordered_dict_parts(value.as<Dict>()) : OrderedDictParts();
  if (parts.is_ordered || !parts.attributes.is_none()) {
    global("collections", "OrderedDict");
    out_.numbers(Op::empty_tuple, Op::reduce);
  } else {
    op(Op::empty_dict);
  }
  remember(value);
  if (value.kind() == Kind::hash) return write_entries(value.as<Hash>().items());
  write_entries(value.as<Dict>());
  if (parts.attributes.is_none()) return;
  write(parts.attributes);
  op(Op::build);
}

// Protocol 2 reaches a class inside another through getattr.
void Pickler::write_class(const ObjectNode& object) {
  if (!object.callee.is_none()) return write(object.callee);
  std::string_view name = object.name;
  for (auto dots = std::ranges::count(name, '.'); dots > 0; --dots)
    global("__builtin__", "getattr");
  global(object.module.empty() ? "__main__" : object.module, name.substr(0, name.find('.')));
  while (name.find('.') != std::string_view::npos) {
    name.remove_prefix(name.find('.') + 1);
    string(name.substr(0, name.find('.')));
    out_.numbers(Op::tuple2, Op::reduce);
  }
}

void Pickler::write_call(const ObjectNode& object) {
  if (!object.keywords.is_none()) global("copy_reg", "__newobj_ex__");
  write_class(object);
  write(object.args);
  if (object.keywords.is_none()) return op(object.form == Form::call ? Op::reduce : Op::newobj);
  write(object.keywords);
  out_.numbers(Op::tuple3, Op::reduce);
}

void Pickler::write_object(const Value& value) {
  const auto& object = object_node(value);
  if (object.form == Form::lua_function)
    path_.refuse("is a Lua function, which a pickle cannot hold");
  if (object.form == Form::name) return write_class(object);
  if (object.form == Form::big_integer) {
    const std::string bytes = object.args[0].as<Bytes>().data;
    if (std::in_range<std::uint8_t>(bytes.size())) {
      out_.numbers(Op::long1, static_cast<std::uint8_t>(bytes.size()));
    } else {
      out_.numbers(Op::long4, static_cast<std::uint32_t>(bytes.size()));
    }
    return out_.write(bytes);
  }

  write_call(object);
  const bool was_written = memo_.contains(identity_of(value));
  remember_or_replace(value);
  if (was_written) return;
  if (!object.elements.is_none()) write_elements(elements_of(object.elements));
  if (!object.entries.is_none()) write_entries(object.entries.as<Dict>());
  if (object.state.is_none()) return;
  write(object.state);
  op(Op::build);
}

}  // namespace hodcart::detail
