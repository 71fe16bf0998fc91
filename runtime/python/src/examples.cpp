#include "examples.hpp"

#include <c10/util/ScopeExit.h>

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/row_access.hpp>

namespace hodcart::python {
namespace {

using detail::RowAccess;

class PythonExample {
 public:
  PythonExample(const Example& example, Random* random) : example_(&example), random_(random) {}

  /// Python may keep this object, but what it views is about to go.
  void end() {
    if (drawn_) *random_ = drawn_.cast<Random>();
    example_ = nullptr;
  }

  [[nodiscard]] const Example& example() const {
    if (example_ == nullptr)
      detail::fail("an example lasts only during its call; keep dict(example)");
    return *example_;
  }
  [[nodiscard]] py::dict names() const {
    py::dict all;
    for (std::size_t i = 0; i < RowAccess::fields(row()).size(); ++i)
      all[to_python(RowAccess::field(row(), i).name)] = py::none();
    all.attr("update")(written);
    return all;
  }
  [[nodiscard]] py::object get(const py::object& key) const {
    if (!written.empty() && written.contains(key)) return written[key];
    static_cast<void>(example());
    if (!changeable_.empty() && changeable_.contains(key)) return changeable_[key];
    const std::optional<std::string_view> name = text_in(key);
    const std::span<const detail::RowField> fields = RowAccess::fields(row());
    for (std::size_t i = 0; i < fields.size(); ++i) {
      const Field& field = RowAccess::field(row(), i);
      if (field.name != name) continue;
      if (!fields[i].is_taken) run_here([&] { static_cast<void>(example().sizes(field.name)); });
      py::object value = value_of(field, fields[i]);
      if (tensor_in(value) || PyList_Check(value.ptr())) changeable_[key] = value;
      return value;
    }
    throw py::key_error(py::str("there is no field {!r} among {}").format(key, py::list(names())));
  }
  py::object random() {
    static_cast<void>(example());
    if (random_ == nullptr) detail::fail("this function cannot draw random numbers");
    if (!drawn_) drawn_ = py::cast(Random(*random_));
    return drawn_;
  }

  py::dict written;

 private:
  [[nodiscard]] const Row& row() const { return RowAccess::row_of(example()); }

  // A tensor is a copy, since the row's memory goes on to hold other examples.
  [[nodiscard]] py::object value_of(const Field& field, const detail::RowField& own) const {
    if (holds_text(field))
      return python_text({static_cast<const char*>(own.data), own.count}, field);
    if (!field.shape.empty() || at::isComplexType(field.dtype))
      return python_tensor(example().tensor(field.name).clone());
    if (at::isFloatingType(field.dtype)) return py::float_(example().number(field.name));
    if (field.dtype == at::kUInt64) return py::int_(example().span<std::uint64_t>(field.name)[0]);
    if (field.dtype == at::kBool) return py::bool_(example().integer(field.name) != 0);
    return py::int_(example().integer(field.name));
  }

  const Example* example_;
  Random* random_;
  py::object drawn_;
  py::dict changeable_;  // The tensors and lists that were given out, with any changes in place.
};

bool write_number(Row& row, std::size_t field, py::handle value) {
  const Field& spec = RowAccess::field(row, field);
  if (!spec.shape.empty()) return false;
  if (spec.dtype == at::kDouble && PyFloat_CheckExact(value.ptr())) {
    row.span<double>(field)[0] = PyFloat_AS_DOUBLE(value.ptr());
    return true;
  }
  if (spec.dtype != at::kLong || !PyLong_CheckExact(value.ptr())) return false;
  int overflow = 0;
  row.span<std::int64_t>(field)[0] = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  return overflow == 0;
}

void write_texts(Row& row, std::size_t field, py::handle value) {
  const Argument given(value, "field " + detail::quote(RowAccess::field(row, field).name), {});
  if (text_in(value)) given.refuse("a list of strings");
  const auto texts = elements_in<std::string>(given);
  row.set_texts(field, std::vector<std::string_view>(texts.begin(), texts.end()));
}

}  // namespace

py::object call_with_example(const Function& function, const Example& example, Random* random) {
  const py::object view = py::cast(PythonExample(example, random));
  auto& own = view.cast<PythonExample&>();
  const auto end = c10::make_scope_exit([&] { own.end(); });
  py::object result = function(py::make_tuple(view));
  return result.is(view) ? own.written : result;
}

void write_field(Row& row, std::size_t field, py::handle value) {
  const Field& spec = RowAccess::field(row, field);
  if (spec.is_text_list) return write_texts(row, field, value);
  if (write_number(row, field, value)) return;
  const std::optional<std::string_view> text = text_in(value);
  if (text && holds_text(spec)) return row.set_text(field, *text);
  std::optional<at::Tensor> tensor = tensor_in(value);
  if (!tensor || tensor->scalar_type() != spec.dtype) {
    const py::object convert = from_package("_fields", "tensor_for");
    tensor = tensor_in(
        convert(value, to_python(spec.name), to_python(spec.dtype), to_python(spec.shape)));
  }
  RowAccess::write(row, field, tensor.value());
}

py::list values_for(const std::vector<Field>& fields, const py::object& result) {
  py::list names;
  for (const Field& field : fields) names.append(to_python(field.name));
  return from_package("_fields", "in_order")(result, names);
}

void define_example(py::module_& module) {
  py::class_<PythonExample> type(module, "Example",
                                 "One example, as a function of `with_fields` or `filter` gets it: "
                                 "a mapping in which a single "
                                 "number is an int or a float. It lasts only during the call.");
  type.def("__getitem__", &PythonExample::get)
      .def("__setitem__", [](PythonExample& self, const py::str& name,
                             const py::object& value) { self.written[name] = value; })
      .def("__iter__", [](const PythonExample& self) { return py::iter(self.names()); })
      .def("__len__", [](const PythonExample& self) { return self.names().size(); })
      .def("__contains__", [](const PythonExample& self,
                              const py::object& name) { return self.names().contains(name); })
      .def("__repr__",
           [](const py::object& self) { return py::str("Example({})").format(py::dict(self)); })
      .def(
          "index", [](const PythonExample& self) { return self.example().index(); },
          "Which of the dataset's examples it is.")
      .def("random", &PythonExample::random, "Its own random numbers, in `with_fields`.");
  const py::object mapping = py::module_::import("collections.abc").attr("Mapping");
  for (const char* method : {"get", "keys", "items", "values"})
    type.attr(method) = mapping.attr(method);
  mapping.attr("register")(type);
}

}  // namespace hodcart::python
