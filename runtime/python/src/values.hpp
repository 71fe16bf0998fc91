#pragma once

// Tensors, values and exceptions between the languages. All of it needs the GIL.

#include <hodcart/containers.hpp>
#include <hodcart/field.hpp>

#include "interpreter.hpp"

namespace hodcart::python {

/// These two share the tensor's memory.
py::object python_tensor(const at::Tensor& tensor);
/// Nothing, unless the object is a plain tensor or a Parameter.
std::optional<at::Tensor> tensor_in(py::handle object);

py::object python_dtype(at::ScalarType dtype);
std::optional<at::ScalarType> dtype_in(py::handle object);

/// Both keep identity and cycles.
py::object python_value(const Value& value);
Value value_in(py::handle object);

/// Whether a row of the field is one str, one bytes, or a list of them.
bool holds_text(const Field& field);
py::object python_text(std::string_view stored, const Field& field);
/// One example's field: its text if it holds any, and else the tensor itself.
py::object python_row(const at::Tensor& row, const Field& field);
/// The UTF-8 of a str, or the contents of bytes. The view lasts as long as the object.
std::optional<std::string_view> text_in(py::handle object);
/// For messages and names, which need not be UTF-8.
py::object python_message(std::string_view text);

py::object python_exception(const std::exception_ptr& exception);

}  // namespace hodcart::python
