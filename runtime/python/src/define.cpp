#include "define.hpp"

#include <fmt/ranges.h>

#include <hodcart/detail/describe.hpp>
#include <sstream>

namespace hodcart::python {

Signature parsed_signature(std::string_view declaration) {
  std::string spaced(declaration);
  std::ranges::replace_if(spaced, [](char c) { return c == '(' || c == ',' || c == ')'; }, ' ');
  std::istringstream words(spaced);
  Signature signature{{}, {}};
  words >> signature.name;
  for (std::string word; words >> word; signature.parameters.push_back(word)) {
    if (word.ends_with('?')) {
      word.pop_back();
    } else {
      ++signature.required;
    }
  }
  return signature;
}

py::dict Signature::bind(const py::args& positional, const py::kwargs& keywords) const {
  const std::string called = name + "()";
  if (positional.size() > parameters.size()) {
    throw py::type_error(fmt::format("{} takes at most {} by position ({}), not {}", called,
                                     parameters.size(), fmt::join(parameters, ", "),
                                     positional.size()));
  }
  std::vector<std::string> all = parameters;
  all.insert(all.end(), options.begin(), options.end());
  py::dict given = keywords.attr("copy")();
  refuse_unknown(given, all, called);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const char* const parameter = parameters[i].c_str();
    if (i < positional.size()) {
      if (given.contains(parameter))
        throw py::type_error(called + " was given " + parameter + " twice");
      given[parameter] = positional[i];
    }
    if (i < required && !given.contains(parameter))
      throw py::type_error(called + " needs " + parameter);
  }
  if (std::ranges::count(options, "progress") > 0)
    given["progress"] = from_package("_progress", "reporter")(name, given.attr("get")("progress"));
  return given;
}

std::string Signature::docstring(std::string_view summary) const {
  std::vector<std::string> shown = parameters;
  for (std::size_t i = required; i < shown.size(); ++i) shown[i] += "=None";
  if (!options.empty()) shown.emplace_back("*");
  for (std::size_t i = 0; i < options.size(); ++i) shown.push_back(options[i] + '=' + defaults[i]);
  // Python's `inspect` reads a signature that is followed by this mark.
  return fmt::format("{}({})\n--\n\n{}", name, fmt::join(shown, ", "), summary);
}

bool needs_this_thread(const py::dict& options) {
  const py::object get = options.attr("get");
  return get("workers").equal(py::int_(0)) || !get("device").is_none() ||
         py::bool_(get("pin_memory"));
}

void keep_in(const py::object& result, const py::list& kept) {
  if (kept.empty() || tensor_in(result)) return;
  if (py::hasattr(result, "__dict__"))
    result.attr("__dict__").attr("setdefault")("_made_from", py::list()).attr("extend")(kept);
  if (!py::isinstance<py::list>(result)) return;
  for (const py::handle part : result) keep_in(py::reinterpret_borrow<py::object>(part), kept);
}

}  // namespace hodcart::python
