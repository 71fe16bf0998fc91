#include <ATen/core/class_type.h>
#include <ATen/core/ivalue.h>
#include <ATen/core/jit_type.h>

#include <boost/unordered/unordered_flat_map.hpp>
#include <hodcart/detail/nodes.hpp>
#include <hodcart/pickle.hpp>

#include "key_path.hpp"
#include "unfinished.hpp"

namespace hodcart {
namespace detail {
namespace {

using Kind = Value::Kind;

/// The one type of all the values added, or Any. TorchScript's functions take typed containers.
class CommonType {
 public:
  void add(const c10::IValue& value) {
    // Going no deeper than a list's own type keeps this linear.
    const c10::TypePtr next = value.isTensor()  ? c10::TypePtr(c10::TensorType::get())
                              : value.isTuple() ? c10::TypePtr(c10::AnyType::get())
                                                : value.type();
    type_ = !type_ || *type_ == *next ? next : c10::AnyType::get();
  }
  [[nodiscard]] c10::TypePtr get() const { return type_ ? type_ : c10::AnyType::get(); }

 private:
  c10::TypePtr type_;
};

class ToIValue {
 public:
  c10::IValue convert(const Value& value) {
    switch (value.kind()) {
      case Kind::none:
        return {};
      case Kind::boolean:
        return value.as<bool>();
      case Kind::integer:
        return value.as<std::int64_t>();
      case Kind::real:
        return value.as<double>();
      case Kind::string:
      case Kind::bytes:
        return held_text(value);
      case Kind::tensor:
        return value.as<at::Tensor>();
      case Kind::storage:
        return value.as<c10::Storage>();
      case Kind::atomic_counter:
        return value.as<AtomicCounter>().get();
      case Kind::object:
        path_.refuse("is ", describe(value), ", which an IValue cannot hold");
      default:
        const auto found = done_.find(identity_of(value));
        return found == done_.end() ? convert_container(value) : found->second.second;
    }
  }

 private:
  c10::IValue remember(const Value& source, const c10::IValue& result) {
    return done_.try_emplace(identity_of(source), source, result).first->second.second;
  }

  c10::IValue convert_at(const Value& key, const Value& value) {
    const KeyPath::Step step(path_, key);
    return convert(value);
  }

  c10::IValue convert_container(const Value& value) {
    return one_level_down(depth_, [&]() -> c10::IValue {
      if (value.kind() == Kind::dict) return convert_entries(value, value.as<Dict>());
      if (value.kind() == Kind::hash) return convert_entries(value, value.as<Hash>().items());
      c10::impl::GenericList list(c10::AnyType::get());
      if (value.kind() != Kind::tuple) remember(value, list);
      CommonType type;
      for (const Value& element :
           value.kind() == Kind::vec ? value.as<Vec>().items() : elements_of(value)) {
        list.push_back(convert_at(list.size(), element));
        type.add(list.get(list.size() - 1));
      }
      if (value.kind() == Kind::tuple)
        return remember(value, c10::ivalue::Tuple::create(list.vec()));
      list.unsafeSetElementType(type.get());
      return list;
    });
  }

  template <class Entries>
  c10::IValue convert_entries(const Value& source, const Entries& entries) {
    c10::impl::GenericDict dict(c10::AnyType::get(), c10::AnyType::get());
    remember(source, dict);
    CommonType key_type;
    CommonType value_type;
    for (const auto& [key, value] : entries) {
      if (key.is_none() || key.kind() > Kind::tensor) {
        path_.refuse("has ", describe(key.kind()), " as a key, which an IValue cannot hold");
      }
      const auto entry = dict.insert(convert(key), convert_at(key, value)).first;
      key_type.add(entry->key());
      value_type.add(entry->value());
    }
    dict.unsafeSetKeyType(key_type.get());
    dict.unsafeSetValueType(value_type.get());
    return dict;
  }

  boost::unordered_flat_map<const void*, std::pair<Value, c10::IValue>> done_;
  KeyPath path_;
  int depth_ = 0;
};

class FromIValue {
 public:
  Value convert_root(const c10::IValue& value) {
    Value root = convert(value);
    made_.keep_with_cycles(root);
    return root;
  }

 private:
  Value convert(const c10::IValue& value) {
    if (value.isNone()) return {};
    if (value.isBool()) return value.toBool();
    if (value.isInt()) return value.toInt();
    if (value.isDouble()) return value.toDouble();
    if (value.isString()) return value.toStringRef();
    if (value.isTensor()) return value.toTensor();
    if (value.isStorage()) return value.toStorage();
    if (value.isDevice()) return Object("torch.device", {value.toDevice().str()});
    if (value.isComplexDouble()) {
      const auto number = value.toComplexDouble();
      return Object("__builtin__.complex", {number.real(), number.imag()});
    }
    if (!value.isList() && !value.isTuple() && !value.isGenericDict() &&
        (!value.isObject() || value.isCustomClass())) {
      fail_unsupported("a Value cannot hold an IValue of the kind ", value.tagKind());
    }
    const auto found = done_.find(value.internalToPointer());
    return found == done_.end() ? convert_container(value) : found->second;
  }

  Value convert_container(const c10::IValue& value) {
    return one_level_down(depth_, [&]() -> Value {
      const auto remember = [&](const Value& result) {
        return done_.try_emplace(value.internalToPointer(), made_.add(result)).first->second;
      };
      if (value.isList()) {
        auto list = remember(List()).as<List>();
        for (const c10::IValue& element : value.toListRef()) list.push_back(convert(element));
        return list;
      }
      if (value.isTuple()) {
        std::vector<Value> elements;
        for (const c10::IValue& element : value.toTupleRef().elements()) {
          elements.push_back(convert(element));
        }
        return remember(Tuple(std::move(elements)));
      }
      Dict dict;
      if (value.isGenericDict()) {
        remember(dict);
        for (const auto& entry : value.toGenericDict()) {
          dict.set(convert(entry.key()), convert(entry.value()));
        }
        return dict;
      }
      const auto& source = value.toObjectRef();
      Value object = remember(Object(source.name(), {}, dict));
      object_node(object).form = ObjectNode::Form::allocation;
      for (std::size_t slot = 0; slot < source.slots().size(); ++slot) {
        dict.set(source.type()->getAttributeName(slot), convert(source.getSlot(slot)));
      }
      return object;
    });
  }

  Unfinished made_;
  boost::unordered_flat_map<const void*, Value> done_;
  int depth_ = 0;
};

}  // namespace
}  // namespace detail

c10::IValue to_ivalue(const Value& value) { return detail::ToIValue().convert(value); }
Value from_ivalue(const c10::IValue& value) { return detail::FromIValue().convert_root(value); }

}  // namespace hodcart
