#pragma once

// The handoff table as code. `carry` turns a value into the one that the reader will own: copying a
// tensor's handle is the retain, and moving it out of the Parcel is the adopt.

#include <hodcart/detail/type_rows.hpp>
#include <hodcart/detail/writer.hpp>

namespace hodcart::detail {

template <class T>
struct Owning {
  using Type = T;
};
template <>
struct Owning<Found> {
  using Type = std::optional<Value>;
};
template <class... Fields>
struct Owning<std::tuple<Fields...>> {
  using Type = std::tuple<std::decay_t<Fields>...>;
};
template <class First, class Second>
struct Owning<std::pair<First, Second>> {
  using Type = std::pair<std::decay_t<First>, std::decay_t<Second>>;
};

/// What `carry` makes of an argument: the same type, but holding no references.
template <class Arg>
using Carried = typename Owning<std::decay_t<Arg>>::Type;

template <class Arg>
Carried<Arg> carry(Writer& writer, Arg&& value);

/// Carries a part of a `Whole`, moving from it if the whole is an rvalue.
template <class Whole, class Part>
Carried<Part> carry_part(Writer& writer, Part& part) {
  if constexpr (std::is_lvalue_reference_v<Whole>) {
    return detail::carry(writer, std::as_const(part));
  } else {
    return detail::carry(writer, std::move(part));
  }
}

class ModeGuard {
 public:
  ModeGuard(Writer& writer, Handoff mode)
      : writer_(writer), outer_(std::exchange(writer.mode, mode)) {}
  ModeGuard(const ModeGuard&) = delete;
  ModeGuard& operator=(const ModeGuard&) = delete;
  ~ModeGuard() { writer_.mode = outer_; }

 private:
  Writer& writer_;
  Handoff outer_;
};

template <class Container>
Container empty_like(const Container& container) {
  if constexpr (SortedContainer<Container>) {
    return Container(container.key_comp());
  } else if constexpr (HashedContainer<Container>) {
    return Container(container.size(), container.hash_function(), container.key_eq());
  } else {
    Container empty;
    if constexpr (is_instance<Container, std::vector>) empty.reserve(container.size());
    return empty;
  }
}

template <class Arg, class Container = std::decay_t<Arg>>
Container carry_container(Writer& writer, Arg&& container) {
  if constexpr (SelfContained<typename Container::value_type>) {
    return std::forward<Arg>(container);
  } else if constexpr (is_instance<Container, std::forward_list>) {
    Container carried;
    for (auto& element : container) carried.push_front(carry_part<Arg>(writer, element));
    carried.reverse();
    return carried;
  } else {
    Container carried = detail::empty_like(container);
    for (auto& element : container) {
      if constexpr (Sequence<Container>) {
        carried.push_back(carry_part<Arg>(writer, element));
      } else {
        carried.emplace_hint(carried.end(), carry_part<Arg>(writer, element));
      }
    }
    return carried;
  }
}

template <class Adaptor>
Adaptor carry_adaptor(Writer& writer, Adaptor adaptor) {
  struct Opened : Adaptor {
    static auto& container(Adaptor& opened) { return opened.*&Opened::c; }
  };
  Opened::container(adaptor) = detail::carry(writer, std::move(Opened::container(adaptor)));
  return adaptor;
}

template <class Arg, class Variant = std::decay_t<Arg>, std::size_t I = 0>
Variant carry_variant(Writer& writer, Arg&& variant) {
  if constexpr (I + 1 < std::variant_size_v<Variant>) {
    if (variant.index() != I) {
      return carry_variant<Arg, Variant, I + 1>(writer, std::forward<Arg>(variant));
    }
  }
  return Variant(std::in_place_index<I>, carry_part<Arg>(writer, std::get<I>(variant)));
}

template <class Arg>
Carried<Arg> carry(Writer& writer, Arg&& value) {
  using T = std::decay_t<Arg>;
  if constexpr (HasCodec<T>) {
    const bool postponed = std::exchange(writer.postpones, false);
    auto encoded = detail::carry(writer, Codec<T>::encode(value));
    writer.postpones = postponed;
    return Codec<T>::decode(std::move(encoded));
  } else if constexpr (SelfContained<T>) {
    return std::forward<Arg>(value);
  } else if constexpr (Borrowing<T>) {
    static_assert(!Borrowing<T>,
                  "hodcart: a raw pointer, span, string view or ArrayRef could dangle before it is "
                  "read. Pass a std::string, std::vector, at::Tensor or std::shared_ptr, or "
                  "std::ref(x) for something that outlives the reader.");
  } else if constexpr (OneOf<T, at::Tensor, c10::Storage, Value, c10::IValue>) {
    return writer.write(std::forward<Arg>(value));
  } else if constexpr (OneOf<T, List, Tuple, Dict, Object, Hash, Vec, AtomicCounter>) {
    return writer.write(Value(value)).template as<T>();
  } else if constexpr (is_in_mode<T>) {
    const ModeGuard guard(writer, T::mode);
    return {carry_part<Arg>(writer, value.value)};
  } else if constexpr (Sequence<T> || SortedContainer<T> || HashedContainer<T> ||
                       is_instance<T, std::forward_list>) {
    return detail::carry_container(writer, std::forward<Arg>(value));
  } else if constexpr (ContainerAdaptor<T>) {
    return detail::carry_adaptor<T>(writer, std::forward<Arg>(value));
  } else if constexpr (is_std_array<T>) {
    T carried = std::forward<Arg>(value);
    for (auto& element : carried) element = detail::carry(writer, std::move(element));
    return carried;
  } else if constexpr (InstanceOf<T, std::tuple, std::pair>) {
    return std::apply(
        [&]<class... Fields>(Fields&&... fields) {
          return Carried<Arg>{detail::carry(writer, std::forward<Fields>(fields))...};
        },
        std::forward<Arg>(value));
  } else if constexpr (is_instance<Carried<Arg>, std::optional>) {
    if (!value) return std::nullopt;
    return Carried<Arg>(std::in_place, carry_part<Arg>(writer, *value));
  } else if constexpr (is_instance<T, std::variant>) {
    return detail::carry_variant(writer, std::forward<Arg>(value));
  } else if constexpr (PlainAggregate<T>) {
    return std::apply([&](auto&... fields) { return T{carry_part<Arg>(writer, fields)...}; },
                      boost::pfr::structure_tie(value));
  } else {
    if (writer.mode == Handoff::copy) throw_cannot_copy(typeid(T));
    return std::forward<Arg>(value);
  }
}

template <class T>
struct Unmarked {
  using Type = T;
};
template <class T, Handoff Mode>
struct Unmarked<InMode<T, Mode>> : Unmarked<T> {};

/// The type that the reader gets for an argument: without its `share()` or `copy()`.
template <class Arg>
using Delivered = Carried<typename Unmarked<std::decay_t<Arg>>::Type>;

/// One argument between its writer and its reader. A type with a Codec waits here encoded.
template <class T>
class Parcel {
  template <class Arg>
  static auto write(Writer& writer, Arg&& value) {
    if constexpr (is_in_mode<std::decay_t<Arg>>) {
      const ModeGuard guard(writer, std::decay_t<Arg>::mode);
      return write(writer, std::forward<Arg>(value).value);
    } else if constexpr (HasCodec<T>) {
      return detail::carry(writer, Codec<T>::encode(value));
    } else {
      return detail::carry(writer, std::forward<Arg>(value));
    }
  }

 public:
  template <class Arg>
  Parcel(Writer& writer, Arg&& value) : written_(write(writer, std::forward<Arg>(value))) {}

  /// Call it once.
  T open() {
    if constexpr (HasCodec<T>) {
      return Codec<T>::decode(std::move(written_));
    } else {
      return std::move(written_);
    }
  }

 private:
  decltype(write(std::declval<Writer&>(), std::declval<T>())) written_;
};

}  // namespace hodcart::detail
