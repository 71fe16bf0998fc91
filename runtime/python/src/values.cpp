#include "values.hpp"

#include <torch/csrc/Dtype.h>
#include <torch/csrc/DynamicTypes.h>
#include <torch/csrc/autograd/python_variable.h>

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/nodes.hpp>
#include <hodcart/detail/numpy.hpp>
#include <hodcart/detail/writer.hpp>
#include <hodcart/example.hpp>
#include <hodcart/example_error.hpp>
#include <hodcart/files.hpp>
#include <unordered_map>

namespace hodcart::python {
namespace {

py::object taken(PyObject* result) {
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

class ToPython {
 public:
  py::object operator()(const Value& value) {
    switch (value.kind()) {
      case Value::Kind::none:
        return py::none();
      case Value::Kind::boolean:
        return py::bool_(value.as<bool>());
      case Value::Kind::integer:
        return py::int_(value.as<std::int64_t>());
      case Value::Kind::real:
        return py::float_(value.as<double>());
      case Value::Kind::string:
        return taken(PyUnicode_DecodeUTF8(detail::held_text(value).data(),
                                          std::ssize(detail::held_text(value)), "surrogatepass"));
      case Value::Kind::bytes:
        return py::bytes(detail::held_text(value));
      case Value::Kind::atomic_counter:
        return py::int_(value.as<AtomicCounter>().get());
      default:
        break;
    }
    const auto known = made_.find(detail::identity_of(value));
    if (known != made_.end()) return known->second.second;
    return remembered(value, detail::one_level_down(depth_, [&] { return with_identity(value); }));
  }

 private:
  // The value is kept too, or its address might come to be another's.
  py::object remembered(const Value& value, const py::object& object) {
    return made_.try_emplace(detail::identity_of(value), value, object).first->second.second;
  }

  py::object with_identity(const Value& value) {
    switch (value.kind()) {
      case Value::Kind::tensor:
        return tensor(value);
      case Value::Kind::list:
        return list(value, detail::elements_of(value));
      case Value::Kind::vec:
        return list(value, value.as<Vec>().items());
      case Value::Kind::tuple: {
        py::list elements;
        for (const Value& element : detail::elements_of(value)) elements.append((*this)(element));
        return py::tuple(elements);
      }
      case Value::Kind::hash:
        return filled(value, py::dict(), value.as<Hash>().items());
      case Value::Kind::dict:
        return dict(value);
      default:
        return object(value);
    }
  }

  static py::object tensor(const Value& value) {
    const at::Tensor& own = detail::held_tensor(value);
    if (!detail::holds_parameter(value)) return python_tensor(own);
    return py::handle(ParameterClass)(python_tensor(own), own.requires_grad());
  }

  py::object list(const Value& value, const std::vector<Value>& elements) {
    py::list made;
    remembered(value, made);
    for (const Value& element : elements) made.append((*this)(element));
    return made;
  }

  template <class Entries>
  py::object filled(const Value& value, const py::object& made, const Entries& entries) {
    remembered(value, made);
    for (const auto& [key, entry] : entries) made[(*this)(key)] = (*this)(entry);
    return made;
  }

  py::object dict(const Value& value) {
    const auto entries = value.as<Dict>();
    const detail::OrderedDictParts& parts = detail::ordered_dict_parts(entries);
    if (!parts.is_ordered) return filled(value, py::dict(), entries);
    py::object made = filled(value, from_package("_objects", "OrderedDict")(), entries);
    if (!parts.attributes.is_none())
      made.attr("__dict__").attr("update")((*this)(parts.attributes));
    return made;
  }

  py::object object(const Value& value) {
    if (value.kind() == Value::Kind::object) {
      const Value number = detail::plain(value);
      if (number.kind() != Value::Kind::object) return (*this)(number);
      const auto inert = value.as<Object>();
      const bool is_number =
          detail::object_node(inert).form == detail::ObjectNode::Form::big_integer;
      if (is_number) return from_package("_objects", "big_integer")((*this)(inert.args()[0]));
      if (!from_package("_objects", "is_plain")(inert.class_name()).cast<bool>())
        return py::cast(inert);
    }
    py::object rebuilt = from_package("_objects", "rebuilt")(py::bytes(serialize(value)));
    return rebuilt.is_none() ? py::cast(value.as<Object>()) : rebuilt;
  }

  std::unordered_map<const void*, std::pair<Value, py::object>> made_;
  int depth_ = 0;
};

class FromPython {
 public:
  Value operator()(py::handle object) {
    PyObject* const raw = object.ptr();
    if (object.is_none()) return {};
    if (PyBool_Check(raw)) return raw == Py_True;
    if (PyFloat_CheckExact(raw)) return PyFloat_AS_DOUBLE(raw);
    if (PyBytes_CheckExact(raw)) return Bytes{object.cast<std::string>()};
    if (PyUnicode_CheckExact(raw))
      return taken(PyUnicode_AsEncodedString(raw, "utf-8", "surrogatepass")).cast<std::string>();
    if (PyLong_CheckExact(raw)) {
      int overflow = 0;
      const std::int64_t number = PyLong_AsLongLongAndOverflow(raw, &overflow);
      if (overflow == 0) return number;
    }
    if (const auto known = made_.find(raw); known != made_.end()) return known->second.second;
    return remembered(object,
                      detail::one_level_down(depth_, [&] { return with_identity(object); }));
  }

 private:
  Value remembered(py::handle object, const Value& value) {
    const auto kept = py::reinterpret_borrow<py::object>(object);
    return made_.try_emplace(object.ptr(), kept, value).first->second.second;
  }

  Value with_identity(py::handle object) {
    if (const std::optional<at::Tensor> tensor = tensor_in(object)) {
      Value value = *tensor;
      detail::mark_parameter(value, py::type::handle_of(object).ptr() == ParameterClass);
      return value;
    }
    if (PyList_CheckExact(object.ptr())) {
      List list;
      remembered(object, list);
      for (const py::handle element : object) list.push_back((*this)(element));
      return list;
    }
    if (PyTuple_CheckExact(object.ptr())) {
      std::vector<Value> elements;
      for (const py::handle element : object) elements.push_back((*this)(element));
      return Tuple(std::move(elements));
    }
    if (PyDict_CheckExact(object.ptr()) || PyODict_CheckExact(object.ptr()) ||
        py::isinstance(object, from_package("_batch", "Batch"))) {
      return dict(object);
    }
    if (py::isinstance<Object>(object)) return object.cast<Object>();
    return deserialize(from_package("_objects", "pickled")(object).cast<std::string_view>());
  }

  Value dict(py::handle object) {
    Dict made;
    remembered(object, made);
    for (const py::handle item : object.attr("items")())
      made.set((*this)(item[py::int_(0)]), (*this)(item[py::int_(1)]));
    if (!PyODict_CheckExact(object.ptr())) return made;
    const py::dict attributes = object.attr("__dict__");
    detail::ordered_dict_parts(made) = {true, attributes.empty() ? Value() : (*this)(attributes)};
    return made;
  }

  std::unordered_map<PyObject*, std::pair<py::object, Value>> made_;
  int depth_ = 0;
};

py::object one_text(std::string_view text, const Field& field) {
  if (field.is_binary) return py::bytes(text);
  PyObject* const decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), nullptr);
  if (decoded != nullptr) return taken(decoded);
  PyErr_Clear();
  detail::fail_damaged("field ", detail::quote(field.name), " holds text that is not UTF-8");
}

std::exception_ptr nested_in(const Error& error) {
  const auto* nested = dynamic_cast<const std::nested_exception*>(&error);
  return nested == nullptr ? nullptr : nested->nested_ptr();
}

}  // namespace

py::object python_tensor(const at::Tensor& tensor) { return taken(THPVariable_Wrap(tensor)); }

std::optional<at::Tensor> tensor_in(py::handle object) {
  if (!THPVariable_CheckExact(object.ptr())) return std::nullopt;
  return THPVariable_Unpack(object.ptr());
}

py::object python_dtype(at::ScalarType dtype) {
  return py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(torch::getTHPDtype(dtype)));
}

std::optional<at::ScalarType> dtype_in(py::handle object) {
  if (!THPDtype_Check(object.ptr())) return std::nullopt;
  return reinterpret_cast<THPDtype*>(object.ptr())->scalar_type;
}

py::object python_value(const Value& value) { return ToPython()(value); }
Value value_in(py::handle object) { return FromPython()(object); }

bool holds_text(const Field& field) {
  return field.extent == Extent::ragged && field.dtype == at::kByte && field.shape.size() == 1;
}

py::object python_text(std::string_view stored, const Field& field) {
  if (!field.is_text_list) return one_text(stored, field);
  py::list texts;
  for (const std::string_view text : Texts(stored)) texts.append(one_text(text, field));
  return texts;
}

py::object python_row(const at::Tensor& row, const Field& field) {
  if (!holds_text(field)) return python_tensor(row);
  const at::Tensor bytes = row.cpu().contiguous();
  return python_text({static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes()}, field);
}

std::optional<std::string_view> text_in(py::handle object) {
  if (!PyUnicode_Check(object.ptr()) && !PyBytes_Check(object.ptr())) return std::nullopt;
  if (PyBytes_Check(object.ptr())) return py::reinterpret_borrow<py::bytes>(object);
  Py_ssize_t size = 0;
  const char* const letters = PyUnicode_AsUTF8AndSize(object.ptr(), &size);
  if (letters == nullptr) throw py::error_already_set();
  return std::string_view(letters, size);
}

py::object python_message(std::string_view text) {
  return taken(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

py::object python_exception(const std::exception_ptr& exception) {
  if (!exception) return py::none();
  try {
    std::rethrow_exception(exception);
  } catch (const PythonError& error) {
    return py::reinterpret_borrow<py::object>(error.exception());
  } catch (const ExampleError& error) {
    return from_package("_errors", "example_error")(
        static_cast<int>(error.kind()), python_message(error.what()),
        python_exception(error.cause()), error.index(), python_value(error.position()));
  } catch (const Error& error) {
    return from_package("_errors", "error")(static_cast<int>(error.kind()),
                                            python_message(error.what()),
                                            python_exception(nested_in(error)));
  } catch (const std::bad_alloc&) {
    return py::handle(PyExc_MemoryError)();
  } catch (...) {
    return py::handle(PyExc_RuntimeError)(python_message(detail::describe(exception)));
  }
}

}  // namespace hodcart::python
