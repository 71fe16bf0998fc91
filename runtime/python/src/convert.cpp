#include "convert.hpp"

#include <torch/csrc/Device.h>

#include <hodcart/detail/describe.hpp>

namespace hodcart::python {
namespace {

bool is_mapping(py::handle object) {
  return py::isinstance(object, from_package("_objects", "Mapping"));
}

py::object whole_number(const Argument& argument) {
  auto number = py::reinterpret_steal<py::object>(PyNumber_Index(argument.object.ptr()));
  if (number) return number;
  PyErr_Clear();
  argument.refuse("a whole number");
}

}  // namespace

void Argument::refuse(std::string_view expected) const {
  from_package("_errors", "refuse_argument")(name_, expected, object);
  throw py::type_error(name_);
}

bool Argument::flag() const {
  const py::object plain = py::hasattr(object, "item") ? object.attr("item")() : object;
  if (!plain.equal(py::bool_(true)) && !plain.equal(py::bool_(false))) refuse("True or False");
  return plain.equal(py::bool_(true));
}

std::int64_t Argument::integer(std::int64_t least, std::int64_t most) const {
  int overflow = 0;
  const std::int64_t number = PyLong_AsLongLongAndOverflow(whole_number(*this).ptr(), &overflow);
  if (overflow != 0 || number < least || number > most)
    detail::fail(name_, " must be from ", least, " to ", most);
  return number;
}

std::uint64_t Argument::natural() const {
  const std::uint64_t number = PyLong_AsUnsignedLongLong(whole_number(*this).ptr());
  if (PyErr_Occurred() == nullptr) return number;
  PyErr_Clear();
  detail::fail(name_, " must be from 0 to 2^64 - 1");
}

double Argument::real() const {
  const double number = PyFloat_AsDouble(object.ptr());
  if (PyErr_Occurred() == nullptr) return number;
  PyErr_Clear();
  refuse("a number");
}

char Argument::letter() const {
  const std::string letters = text();
  if (letters.size() > 1) refuse("one ASCII character, or '' for none");
  return letters.empty() ? '\0' : letters[0];
}

std::string Argument::text() const {
  if (PyLong_CheckExact(object.ptr())) return py::str(object);  // Classes may be whole numbers.
  const std::optional<std::string_view> letters = text_in(object);
  if (!letters) refuse("a string");
  return std::string(*letters);
}

std::filesystem::path Argument::path() const {
  if (!text_in(object) && !py::hasattr(object, "__fspath__")) refuse("a path");
  PyObject* bytes = nullptr;
  if (PyUnicode_FSConverter(object.ptr(), static_cast<void*>(&bytes)) == 0)
    throw py::error_already_set();
  return py::reinterpret_steal<py::bytes>(bytes).cast<std::string>();
}

at::ScalarType Argument::dtype() const {
  const py::object torch = from_package("_objects", "torch");
  const std::optional<at::ScalarType> found =
      dtype_in(py::isinstance<py::str>(object) ? py::getattr(torch, object, py::none()) : object);
  if (!found) refuse("a torch.dtype");
  return *found;
}

c10::Device Argument::device() const {
  const py::object device = from_package("_objects", "torch").attr("device")(object);
  return reinterpret_cast<THPDevice*>(device.ptr())->device;
}

at::Tensor Argument::tensor() const {
  if (std::optional<at::Tensor> own = tensor_in(object)) return std::move(*own);
  const std::optional<at::Tensor> made = tensor_in(from_package("_objects", "as_tensor")(object));
  if (!made) refuse("a tensor");
  return *made;
}

Function Argument::function() const {
  if (PyCallable_Check(object.ptr()) == 0) refuse("a function");
  return {object, owner_};
}

std::shared_ptr<const Dataset> Argument::dataset() const {
  const py::object native = from_package("_functions", "as_dataset")(object);
  if (native.is_none()) refuse("a dataset");
  if (owner_) owner_.attr("append")(native);
  return native.cast<std::shared_ptr<Dataset>>();
}

std::size_t Argument::choice(const std::vector<std::string>& names) const {
  const auto found = std::ranges::find(names, text_in(object).value_or(""));
  if (found == names.end())
    from_package("_errors", "refuse_choice")(name_, to_python(names), object);
  return found - names.begin();
}

py::list Argument::elements(std::int64_t count) const {
  const bool is_one = text_in(object) || py::hasattr(object, "__fspath__");
  const std::string expected = count < 0 ? "a list" : detail::concat("a list of ", count);
  // A set's order differs between processes, and so would the batches.
  if (PyAnySet_Check(object.ptr()) || py::isinstance<Dataset>(object)) refuse(expected);
  if (!is_one && !py::isinstance<py::iterable>(object)) refuse(expected);
  py::list all(is_one               ? py::object(py::make_tuple(object))
               : is_mapping(object) ? object.attr("items")()
                                    : object);
  if (count >= 0 && std::cmp_not_equal(all.size(), count)) refuse(expected);
  return all;
}

std::optional<at::Tensor> Argument::numbers(at::ScalarType dtype) const {
  if (!py::hasattr(object, "__array__")) return std::nullopt;
  const at::Tensor all = tensor();
  const bool is_whole = at::isIntegralType(all.scalar_type(), /*includeBool=*/false);
  if (all.dim() != 1 || (dtype == at::kLong && !is_whole && all.numel() > 0))
    refuse(dtype == at::kLong ? "whole numbers in one dimension" : "numbers in one dimension");
  return all.to(at::kCPU, dtype).contiguous();
}

py::dict Argument::members(const std::vector<std::string>& names) const {
  py::dict given;
  if (is_mapping(object)) {
    given = py::dict(object);
  } else if (py::hasattr(object, "__dataclass_fields__")) {
    given = object.attr("__dict__");
  } else if ((py::isinstance<py::tuple>(object) || py::isinstance<py::list>(object)) &&
             py::len(object) <= names.size()) {
    for (const py::handle member : object) given[py::str(names[given.size()])] = member;
  } else {
    refuse("a dict or a tuple of " +
           py::str(", ").attr("join")(to_python(names)).cast<std::string>());
  }
  refuse_unknown(given, names, name_);
  return given;
}

void refuse_unknown(const py::dict& given, const std::vector<std::string>& names,
                    const std::string& called) {
  for (const auto [key, value] : given) {
    if (std::ranges::count(names, text_in(key).value_or("")) == 0)
      from_package("_errors", "refuse_option")(called, key, to_python(names));
  }
}

}  // namespace hodcart::python
