#pragma once

// Arguments from Python, and results to it. Structs and enums are found by their descriptions.

#include <boost/describe.hpp>
#include <boost/mp11/algorithm.hpp>
#include <filesystem>
#include <hodcart/loader.hpp>
#include <map>

#include "values.hpp"

/// Describes a struct, in its own namespace. It does not compile unless it names every member.
#define HODCART_MEMBERS(Type, ...)                    \
  BOOST_DESCRIBE_STRUCT(Type, (), (__VA_ARGS__))      \
  inline void expect_all_members(const Type& all) {   \
    [[maybe_unused]] const auto& [__VA_ARGS__] = all; \
  }

namespace hodcart::python {

/// One argument, or a part of one, with what an error should call it.
class Argument {
 public:
  /// `owner` is a list that keeps alive what C++ refers to weakly. It may be null.
  Argument(py::handle given, std::string name, py::handle owner)
      : object(py::reinterpret_borrow<py::object>(given)), name_(std::move(name)), owner_(owner) {}

  [[nodiscard]] Argument part(py::handle given, std::string_view suffix = "") const {
    return {given, name_ + std::string(suffix), owner_};
  }
  /// Raises TypeError.
  [[noreturn]] void refuse(std::string_view expected) const;

  [[nodiscard]] bool flag() const;
  [[nodiscard]] std::int64_t integer(std::int64_t least, std::int64_t most) const;
  [[nodiscard]] std::uint64_t natural() const;
  [[nodiscard]] double real() const;
  [[nodiscard]] char letter() const;
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::filesystem::path path() const;
  [[nodiscard]] at::ScalarType dtype() const;
  [[nodiscard]] c10::Device device() const;
  [[nodiscard]] at::Tensor tensor() const;
  [[nodiscard]] Function function() const;
  [[nodiscard]] std::shared_ptr<const Dataset> dataset() const;
  /// Which of the names it is.
  [[nodiscard]] std::size_t choice(const std::vector<std::string>& names) const;
  /// A mapping gives its items, and one text or path gives itself. A negative count allows any.
  [[nodiscard]] py::list elements(std::int64_t count = -1) const;
  /// A tensor's or an array's numbers in that dtype, or nothing if it is neither.
  [[nodiscard]] std::optional<at::Tensor> numbers(at::ScalarType dtype) const;
  /// A mapping, a tuple or a dataclass, as a dict whose keys are all among the names.
  [[nodiscard]] py::dict members(const std::vector<std::string>& names) const;

  py::object object;

 private:
  std::string name_;
  py::handle owner_;
};

/// Raises TypeError, with the right names, if `given` has a key that is not among them.
void refuse_unknown(const py::dict& given, const std::vector<std::string>& names,
                    const std::string& called);

/// For a type with its own ways: `from(Argument)`, `to(value)`, or both.
template <class T>
struct Conversion {};

template <class T>
T from_python(const Argument& argument);
template <class T>
py::object to_python(const T& value);

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <template <class...> class Template, class... Parts>
inline constexpr bool is_a<Template<Parts...>, Template> = true;

template <class T>
concept Described = boost::describe::has_describe_members<std::remove_const_t<T>>::value;

/// Python has no pools.
template <Described T, class Visit>
void for_each_member(T& all, const Visit& visit) {
  using Members =
      boost::describe::describe_members<std::remove_const_t<T>, boost::describe::mod_public>;
  boost::mp11::mp_for_each<Members>([&](auto member) {
    using Type = std::remove_cvref_t<decltype(all.*member.pointer)>;
    if constexpr (!std::same_as<Type, std::shared_ptr<Pool>>)
      visit(member.name, all.*member.pointer);
  });
}

template <class T>
std::vector<std::string> names_of() {
  std::vector<std::string> names;
  if constexpr (std::is_enum_v<T>) {
    boost::mp11::mp_for_each<boost::describe::describe_enumerators<T>>(
        [&](auto each) { names.emplace_back(each.name); });
  } else {
    T all{};
    for_each_member(all,
                    [&](const char* name, const auto& /*member*/) { names.emplace_back(name); });
  }
  return names;
}

/// A member that is absent or None keeps its default.
template <Described T>
T members_in(const py::dict& given, const Argument& whole, std::string_view separator) {
  T all{};
  for_each_member(all, [&]<class Member>(const char* name, Member& member) {
    if (!given.contains(name) || given[name].is_none()) return;
    member = from_python<Member>(whole.part(given[name], std::string(separator) + name));
  });
  return all;
}

template <class T>
std::vector<T> elements_in(const Argument& argument, std::int64_t count = -1) {
  if constexpr (std::same_as<T, std::int64_t> || std::same_as<T, double>) {
    const std::optional<at::Tensor> numbers = argument.numbers(detail::dtype_of<T>);
    if (numbers && count < 0) {
      const T* const first = numbers->const_data_ptr<T>();
      return {first, first + numbers->numel()};
    }
  }
  std::vector<T> elements;
  Argument element = argument.part(py::none(), "[i]");
  for (const py::handle each : argument.elements(count)) {
    element.object = py::reinterpret_borrow<py::object>(each);
    elements.push_back(from_python<T>(element));
  }
  return elements;
}

template <class T>
T from_python(const Argument& argument) {
  if constexpr (requires { Conversion<T>::from(argument); }) {
    return Conversion<T>::from(argument);
  } else if constexpr (std::same_as<T, bool>) {
    return argument.flag();
  } else if constexpr (std::same_as<T, char>) {
    return argument.letter();
  } else if constexpr (std::same_as<T, std::uint64_t>) {
    return argument.natural();
  } else if constexpr (std::integral<T>) {
    return static_cast<T>(
        argument.integer(std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
  } else if constexpr (std::same_as<T, double>) {
    return argument.real();
  } else if constexpr (std::same_as<T, std::string>) {
    return argument.text();
  } else if constexpr (std::same_as<T, std::filesystem::path>) {
    return argument.path();
  } else if constexpr (std::same_as<T, at::ScalarType>) {
    return argument.dtype();
  } else if constexpr (std::same_as<T, c10::Device>) {
    return argument.device();
  } else if constexpr (std::same_as<T, at::Tensor>) {
    return argument.tensor();
  } else if constexpr (std::same_as<T, Value>) {
    return value_in(argument.object);
  } else if constexpr (std::same_as<T, Function>) {
    return argument.function();
  } else if constexpr (std::same_as<T, std::shared_ptr<const Dataset>>) {
    return argument.dataset();
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<T>(argument.choice(names_of<T>()));
  } else if constexpr (is_a<T, std::optional>) {
    return argument.object.is_none() ? T() : T(from_python<typename T::value_type>(argument));
  } else if constexpr (is_a<T, std::vector>) {
    return elements_in<typename T::value_type>(argument);
  } else if constexpr (is_a<T, std::map>) {
    const auto entries = elements_in<std::pair<std::string, typename T::mapped_type>>(argument);
    return T(entries.begin(), entries.end());
  } else if constexpr (is_a<T, std::pair>) {
    const py::list both = argument.elements(2);
    auto key = from_python<typename T::first_type>(argument.part(both[0]));
    return {std::move(key), from_python<typename T::second_type>(argument.part(both[1]))};
  } else if constexpr (requires(T array) { array.fill(0); }) {
    T array{};
    std::ranges::copy(elements_in<typename T::value_type>(argument, std::ssize(array)),
                      array.begin());
    return array;
  } else if constexpr (Described<T>) {
    return members_in<T>(argument.members(names_of<T>()), argument, ".");
  } else {
    if (!py::isinstance<T>(argument.object))
      argument.refuse("a " + py::type::of<T>().attr("__name__").template cast<std::string>());
    return argument.object.cast<T>();
  }
}

template <Described T>
py::dict members_of(const T& all) {
  py::dict members;
  for_each_member(all,
                  [&](const char* name, const auto& member) { members[name] = to_python(member); });
  return members;
}

template <class T>
py::object to_python(const T& value) {
  if constexpr (requires { Conversion<T>::to(value); }) {
    return Conversion<T>::to(value);
  } else if constexpr (std::convertible_to<T, std::string_view>) {
    return python_message(value);
  } else if constexpr (std::same_as<T, at::ScalarType>) {
    return python_dtype(value);
  } else if constexpr (std::same_as<T, at::Tensor>) {
    return python_tensor(value);
  } else if constexpr (std::same_as<T, Value> || std::same_as<T, Dict>) {
    return python_value(value);
  } else if constexpr (std::same_as<T, std::exception_ptr>) {
    return python_exception(value);
  } else if constexpr (std::is_enum_v<T>) {
    return py::str(names_of<T>().at(static_cast<std::size_t>(value)));
  } else if constexpr (is_a<T, std::optional>) {
    return value ? to_python(*value) : py::none();
  } else if constexpr (is_a<T, std::vector>) {
    py::list elements;
    for (const auto& element : value) elements.append(to_python(element));
    return elements;
  } else if constexpr (is_a<T, std::map>) {
    py::dict entries;
    for (const auto& [key, entry] : value) entries[to_python(key)] = to_python(entry);
    return entries;
  } else if constexpr (Described<T>) {
    return members_of(value);
  } else {
    return py::cast(value);
  }
}

/// The result of a user's function.
template <class T>
T result_in(const py::object& result) {
  return from_python<T>({result, "what the function returns", {}});
}

/// A function of plain values. Python gets a copy of a Random, so that it may keep it.
template <class Result, class... Parameters>
struct Conversion<std::function<Result(Parameters...)>> {
  static std::function<Result(Parameters...)> from(const Argument& argument) {
    return [function = argument.function()](Parameters... values) -> Result {
      return in_python([&]() -> Result {
        const py::object result = function(py::make_tuple(to_python(values)...));
        if constexpr (!std::is_void_v<Result>) return result_in<Result>(result);
      });
    };
  }
};

/// For a struct that is a dataclass of hodcart._records in Python.
template <Described T>
py::object python_record(const char* name, const T& all) {
  return from_package("_records", name)(**members_of(all));
}

}  // namespace hodcart::python
