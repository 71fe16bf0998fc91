#include <hodcart/detail/describe.hpp>

#include "define.hpp"

namespace hodcart::python {
namespace {

void translate(std::exception_ptr exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const py::error_already_set&) {
    throw;
  } catch (const py::builtin_exception&) {
    throw;
  } catch (...) {
    if (is_left_behind()) return PyErr_SetNone(PyExc_SystemExit);  // It ends a thread quietly.
    const py::object raised = from_package("_errors", "fit_to_raise")(python_exception(exception));
    PyErr_SetObject(py::type::handle_of(raised).ptr(), raised.ptr());
  }
}

void define_random(py::module_& module) {
  py::class_<Random>(module, "Random", "A random stream that is the same on every platform.")
      .def(py::init<std::uint64_t>(), py::arg("seed"))
      .def("uniform", py::overload_cast<>(&Random::uniform))
      .def("uniform", py::overload_cast<double, double>(&Random::uniform), py::arg("low"),
           py::arg("high"), "A number in [low, high), which is [0, 1) by default.")
      .def("integer", &Random::integer, py::arg("low"), py::arg("high"),
           "A whole number in [low, high).")
      .def("bernoulli", &Random::bernoulli, py::arg("probability") = 0.5,
           "True with that probability.")
      .def("normal", &Random::normal, py::arg("mean") = 0.0, py::arg("deviation") = 1.0,
           "A Gaussian number.");
}

void define_all(py::module_& module) {
  py::options options;
  options.disable_function_signatures();
  watch_interpreter();
  py::register_local_exception_translator(translate);
  define_random(module);
  define(
      module, "set_log(log)",
      "Sends the lines that hodcart would write to stderr to `log`. None restores stderr.",
      +[](const std::optional<std::function<void(std::string_view)>>& log) {
        set_log(log.value_or(nullptr));
      });
  define(
      module, "default_workers()", "This rank's share of the machine's CPUs.",
      +[] { return default_workers(); }, Runs::here);
  define(module, "_shard_from_env()", "", &Shard::from_env, Runs::here);
  define(module, "_local_shard_from_env()", "", &Shard::local_from_env, Runs::here);
  define_datasets(module);
  define_functions(module);
  define_loader(module);
  define_files(module);
  define_processes(module);
#ifdef HODCART_HAS_TABLES
  define_tables(module);
#endif
#ifdef HODCART_HAS_VISION
  define_images(module);
#endif
#ifdef HODCART_HAS_AUDIO
  define_audio(module);
#endif
#ifdef HODCART_HAS_TEXT
  define_text(module);
#endif
}

}  // namespace
}  // namespace hodcart::python

PYBIND11_MODULE(_core, module) { hodcart::python::define_all(module); }
