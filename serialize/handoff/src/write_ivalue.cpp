#include <ATen/core/ivalue.h>
#include <ATen/core/jit_type.h>

#include <hodcart/detail/describe.hpp>

#include "memo.hpp"

namespace hodcart::detail {

c10::IValue Writer::write(const c10::IValue& value) {
  if (value.isTensor()) return write(value.toTensor());
  if (value.isStorage()) return write(value.toStorage());
  if (value.isList() || value.isTuple() || value.isGenericDict() ||
      (value.isObject() && !value.isCustomClass())) {
    return write_container(value);
  }
  const bool is_immutable = !value.isPtrType() || value.isString() || value.isComplexDouble() ||
                            value.isEnum() || value.isStream();
  if (mode == Handoff::copy && !is_immutable) {
    fail_unsupported(
        "cannot copy an IValue that holds a ", value.tagKind(),
        " in a handoff: hold it in a type with a hodcart::Codec, or wrap it in hodcart::share()");
  }
  return value;
}

c10::IValue Writer::write_container(const c10::IValue& value) {
  const std::pair<const void*, Handoff> key(value.internalToPointer(), mode);
  auto& written = memo().ivalues;
  if (const auto found = written.find(key); found != written.end()) {
    before_reuse();
    return *found->second.result;
  }
  const auto remember = [&](const c10::IValue& result) {
    return *written
                .try_emplace(key, std::make_shared<const c10::IValue>(value),
                             std::make_shared<const c10::IValue>(result))
                .first->second.result;
  };

  return one_level_down(depth_, [&]() -> c10::IValue {
    if (value.isList()) {
      auto list = remember(c10::impl::GenericList(value.toList().elementType())).toList();
      for (const c10::IValue& element : value.toListRef()) list.push_back(write(element));
      return list;
    }
    if (value.isTuple()) {
      const c10::ivalue::Tuple& source = value.toTupleRef();
      std::vector<c10::IValue> elements;
      for (const c10::IValue& element : source.elements()) elements.push_back(write(element));
      return remember(c10::ivalue::Tuple::createNamed(std::move(elements), source.type()));
    }
    if (value.isGenericDict()) {
      const auto source = value.toGenericDict();
      auto dict =
          remember(c10::impl::GenericDict(source.keyType(), source.valueType())).toGenericDict();
      for (const auto& entry : source) dict.insert(write(entry.key()), write(entry.value()));
      return dict;
    }
    const auto object = remember(value.toObject()->copy()).toObject();
    for (std::size_t slot = 0; slot < object->slots().size(); ++slot) {
      object->setSlot(slot, write(object->getSlot(slot)));
    }
    return object;
  });
}

}  // namespace hodcart::detail
