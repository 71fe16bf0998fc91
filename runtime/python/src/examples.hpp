#pragma once

// One example between a Row and Python. All of it needs the GIL.

#include "options.hpp"

namespace hodcart::python {

/// Calls `function` with a mapping that reads the example's fields as they are asked for. It may
/// draw from `random`, if there is one. If it returns that mapping, the result is what it has set.
py::object call_with_example(const Function& function, const Example& example, Random* random);

/// Writes a tensor, an array, a number, a list or text into a field, and refuses what would change.
void write_field(Row& row, std::size_t field, py::handle value);
/// A function's result as a list with a value for each field.
py::list values_for(const std::vector<Field>& fields, const py::object& result);

void define_example(py::module_& module);

}  // namespace hodcart::python
