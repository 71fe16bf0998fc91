#pragma once

// Makes a Python function of a C++ one. Its first parameters have the names that are given, and the
// members of the structs that follow them are its keywords.

#include "options.hpp"

namespace hodcart::python {

/// See `run_here` and `run_aside`. Work that needs this thread's device must run here.
enum class Runs { aside, here };

struct Signature {
  /// The arguments by name, with a progress bar where one is due. Raises TypeError for a wrong name
  /// or number of them.
  [[nodiscard]] py::dict bind(const py::args& positional, const py::kwargs& keywords) const;
  [[nodiscard]] std::string docstring(std::string_view summary) const;

  std::string name;
  std::vector<std::string> parameters;
  std::size_t required = 0;
  std::vector<std::string> options{};
  std::vector<std::string> defaults{};  // Of the options, as Python spells them.
};

/// `declaration` is as "split(dataset, fractions, seed?)". What has a question mark may be left
/// out.
Signature parsed_signature(std::string_view declaration);
/// Whether the options ask for no workers, or for the current device.
bool needs_this_thread(const py::dict& options);
/// Has a dataset or a loader, or each of a list of them, keep what it was made from.
void keep_in(const py::object& result, const py::list& kept);

template <class Result, class... Parameters>
class Binding {
 public:
  Binding(std::string_view declaration, Result (*function)(Parameters...), Runs runs)
      : signature_(parsed_signature(declaration)), function_(function), runs_(runs) {
    std::size_t number = 0;
    (add_options<std::remove_cvref_t<Parameters>>(number++), ...);
  }

  [[nodiscard]] const Signature& signature() const { return signature_; }

  Result call(const py::args& positional, const py::kwargs& keywords, py::handle kept) const {
    const py::dict given = signature_.bind(positional, keywords);
    const Argument whole(given, signature_.name + "(): ", kept);
    [[maybe_unused]] std::size_t number = 0;
    const auto state = std::make_shared<State>(
        State{Values{read<std::remove_cvref_t<Parameters>>(given, whole, number++)...}, {}});
    const auto work = [state, function = function_] {
      if constexpr (std::is_void_v<Result>) {
        std::apply(function, std::move(state->values));
      } else {
        state->result.emplace(std::apply(function, std::move(state->values)));
      }
    };
    runs_ == Runs::here || needs_this_thread(given) ? run_here(work) : run_aside(work);
    if constexpr (!std::is_void_v<Result>) return std::move(*state->result);
  }

 private:
  using Values = std::tuple<std::remove_cvref_t<Parameters>...>;
  struct State {
    Values values;
    std::optional<std::conditional_t<std::is_void_v<Result>, bool, Result>> result;
  };

  template <class T>
  void add_options(std::size_t number) {
    if constexpr (Described<T>) {
      if (number < signature_.parameters.size()) return;
      T all{};
      for_each_member(all, [&]<class Member>(const char* name, const Member& member) {
        signature_.options.emplace_back(name);
        signature_.defaults.emplace_back("None");
        if constexpr (std::is_arithmetic_v<Member> || std::same_as<Member, std::string> ||
                      boost::describe::has_describe_enumerators<Member>::value)
          signature_.defaults.back() = py::repr(to_python(member));
      });
    }
  }

  template <class T>
  [[nodiscard]] T read(const py::dict& given, const Argument& whole, std::size_t number) const {
    if constexpr (Described<T>) {
      if (number >= signature_.parameters.size()) return members_in<T>(given, whole, "");
    }
    const char* const name = signature_.parameters.at(number).c_str();
    if constexpr (std::default_initializable<T>) {
      if (number >= signature_.required && (!given.contains(name) || given[name].is_none()))
        return T();
    }
    return from_python<T>(whole.part(given[name], name));
  }

  Signature signature_;
  Result (*function_)(Parameters...);
  Runs runs_;
};

template <class Result, class... Parameters>
void define(py::module_& module, std::string_view declaration, std::string_view summary,
            Result (*function)(Parameters...), Runs runs = Runs::aside) {
  const Binding binding(declaration, function, runs);
  const auto call = [binding](const py::args& positional,
                              const py::kwargs& keywords) -> py::object {
    if constexpr (std::is_void_v<Result>) {
      binding.call(positional, keywords, {});
      return py::none();
    } else {
      const py::list kept;
      py::object result = to_python(binding.call(positional, keywords, kept));
      keep_in(result, kept);
      return result;
    }
  };
  module.def(binding.signature().name.c_str(), call,
             binding.signature().docstring(summary).c_str());
}

/// The same for a class's constructor.
template <class Class, class Result, class... Parameters>
void define_init(Class& type, std::string_view declaration, Result (*function)(Parameters...)) {
  const Binding binding(declaration, function, Runs::aside);
  type.def(py::init([binding](const py::args& positional, const py::kwargs& keywords) {
             return binding.call(positional, keywords, {});
           }),
           binding.signature().docstring("").c_str());
}

/// For a method that takes keywords.
template <Described T>
T options_in(const py::kwargs& keywords, const std::string& method) {
  refuse_unknown(keywords, names_of<T>(), method + "()");
  return members_in<T>(keywords, {keywords, method + "(): ", {}}, "");
}

/// Returns what `work` does. It runs without the GIL.
template <class Work>
auto without_gil(const Work& work) {
  std::optional<decltype(work())> result;
  run_here([&] { result.emplace(work()); });
  return std::move(*result);
}

using Input = std::shared_ptr<const Dataset>;
using Paths = std::vector<std::filesystem::path>;
template <class Type, class Base>
using DatasetClass = py::class_<Type, Base, std::shared_ptr<Type>>;

// Each of these adds one part of the module.
void define_datasets(py::module_& module);
void define_functions(py::module_& module);
void define_loader(py::module_& module);
void define_files(py::module_& module);
void define_processes(py::module_& module);
void define_tables(py::module_& module);
void define_images(py::module_& module);
void define_audio(py::module_& module);
void define_text(py::module_& module);

}  // namespace hodcart::python
