#pragma once

// Sorts C++ types into the rows of the handoff table (docs/handoff.md).

#include <array>
#include <bitset>
#include <boost/pfr/core.hpp>
#include <complex>
#include <deque>
#include <filesystem>  // It declares durations too; <chrono> would add a second to each compile.
#include <forward_list>
#include <hodcart/mode.hpp>
#include <hodcart/shared_containers.hpp>
#include <list>
#include <map>
#include <queue>
#include <set>
#include <span>
#include <stack>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <valarray>

namespace hodcart::detail {

template <class T, template <class...> class Template>
inline constexpr bool is_instance = false;
template <template <class...> class Template, class... Args>
inline constexpr bool is_instance<Template<Args...>, Template> = true;

template <class T, template <class...> class... Templates>
concept InstanceOf = (is_instance<T, Templates> || ...);
template <class T, class... Types>
concept OneOf = (std::same_as<T, Types> || ...);

template <class T>
inline constexpr bool is_in_mode = false;
template <class T, Handoff Mode>
inline constexpr bool is_in_mode<InMode<T, Mode>> = true;

template <class T>
inline constexpr bool is_std_array = false;
template <class T, std::size_t N>
inline constexpr bool is_std_array<std::array<T, N>> = true;

template <class T>
inline constexpr bool is_span = false;
template <class T, std::size_t N>
inline constexpr bool is_span<std::span<T, N>> = true;

/// Specialised for types that are passed as they are in both modes.
template <class T>
inline constexpr bool passes_as_is = false;
template <std::size_t N>
inline constexpr bool passes_as_is<std::bitset<N>> = true;

template <class T>
concept HasCodec = requires { &Codec<T>::decode; };

/// Its own copy constructor is a snapshot.
template <class T>
concept SelfContained =
    !HasCodec<T> &&
    (std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_empty_v<T> ||
     std::is_member_pointer_v<T> || std::is_function_v<std::remove_pointer_t<T>> ||
     (std::is_pointer_v<T> && std::is_convertible_v<T, const c10::Allocator*>) || passes_as_is<T> ||
     OneOf<T, std::nullptr_t, std::filesystem::path, c10::Half, c10::BFloat16, c10::Device,
           c10::Scalar, c10::TensorOptions, caffe2::TypeMeta> ||
     InstanceOf<T, std::basic_string, std::complex, c10::complex, std::valarray,
                std::chrono::duration, std::chrono::time_point>);

/// It points at memory that it does not keep alive.
template <class T>
concept Borrowing = std::is_pointer_v<T> || is_span<T> ||
                    InstanceOf<T, std::basic_string_view, c10::ArrayRef, c10::OptionalArrayRef,
                               std::initializer_list>;

template <class T>
concept Sequence = InstanceOf<T, std::vector, std::deque, std::list>;
template <class T>
concept SortedContainer = InstanceOf<T, std::map, std::multimap, std::set, std::multiset>;
template <class T>
concept HashedContainer = InstanceOf<T, std::unordered_map, std::unordered_multimap,
                                     std::unordered_set, std::unordered_multiset>;
template <class T>
concept ContainerAdaptor = InstanceOf<T, std::stack, std::queue, std::priority_queue>;

template <class Derived>
struct AnyBaseOf {
  template <class Base>
    requires(std::is_base_of_v<Base, Derived> && !std::same_as<Base, Derived>)
  operator Base() const;
};

// An aggregate's first initialiser goes to its base, if it has one. A first field that accepts
// anything, as std::any does, also accepts AnyBaseOf<void>, which tells the two apart.
template <std::size_t>
struct AnyField {
  template <class T>
  operator T() const&&;
};
template <class T, std::size_t... I>
constexpr bool starts_with_base(std::index_sequence<I...> /*others*/) {
  return requires { T(AnyBaseOf<T>{}, AnyField<I>{}...); } &&
         !requires { T(AnyBaseOf<void>{}, AnyField<I>{}...); };
}
template <class T, std::size_t... Count>
constexpr bool has_base(std::index_sequence<Count...> /*counts*/) {
  return (starts_with_base<T>(std::make_index_sequence<Count>()) || ...);
}

// Parentheses allow no brace elision, so a C array takes none of the initialisers.
template <class T, std::size_t... I>
constexpr bool has_c_array(std::index_sequence<I...> /*fields*/) {
  return !requires { T(AnyField<I>{}...); };
}

/// An aggregate with no base, C array or reference. A reference is what makes an aggregate neither
/// assignable nor default-constructible.
template <class T>
concept PlainAggregate = std::is_aggregate_v<T> && std::is_class_v<T> &&
                         (std::is_move_assignable_v<T> || requires { T{}; }) &&
                         !has_base<T>(std::make_index_sequence<8>()) &&
                         !has_c_array<T>(std::make_index_sequence<boost::pfr::tuple_size_v<T>>());

}  // namespace hodcart::detail
