// `load`, `save` and a run's checkpoints.

#include <hodcart/checkpoints.hpp>
#include <hodcart/detail/waits.hpp>
#include <mutex>

#include "define.hpp"

namespace hodcart {

BOOST_DESCRIBE_ENUM(Format, torch, torch_legacy, torchscript, t7, t7_ascii, safetensors, npy, npz)
HODCART_MEMBERS(LoadOptions, mmap, device, progress)
HODCART_MEMBERS(SaveOptions, format, metadata, progress, tensors_only)
HODCART_MEMBERS(CheckpointOptions, keep, shard)
HODCART_MEMBERS(Checkpoint, step, state, own)

namespace python {

template <>
struct Conversion<Bytes> {
  static py::object to(const Bytes& bytes) { return py::bytes(bytes.data); }
};

namespace {

/// Has each report of progress look for a signal too.
template <class Options>
Options interruptible(Options options) {
  options.progress = [report = std::move(options.progress)](std::uint64_t done,
                                                            std::uint64_t total) {
    detail::WaitsEndWhen::check();
    if (report) report(done, total);
  };
  return options;
}

/// Without the GIL, nothing else keeps two threads apart. A signal's handler may save a checkpoint
/// inside a call that is waiting for the last one.
struct SharedCheckpoints {
  SharedCheckpoints(const std::filesystem::path& folder, const CheckpointOptions& options)
      : checkpoints(folder, options) {}

  std::recursive_timed_mutex mutex;
  Checkpoints checkpoints;
};

void use_alone(const Owner<SharedCheckpoints>& self, c10::function_ref<void(Checkpoints&)> use) {
  const std::shared_ptr<SharedCheckpoints> run = self.get();
  run_here([&] {
    while (!run->mutex.try_lock_for(detail::WaitsEndWhen::interval)) detail::WaitsEndWhen::check();
    const std::lock_guard lock(run->mutex, std::adopt_lock);
    use(run->checkpoints);
  });
}

void define_checkpoints(py::module_& module) {
  using Run = Owner<SharedCheckpoints>;
  py::class_<Run>(module, "_Checkpoints")
      .def(py::init([](py::handle folder, const py::kwargs& keywords) {
        const std::filesystem::path path = Argument(folder, "Checkpoints(): folder", {}).path();
        const auto options = options_in<CheckpointOptions>(keywords, "Checkpoints");
        return Run(without_gil([&] { return std::make_shared<SharedCheckpoints>(path, options); }));
      }))
      .def("latest",
           [](const Run& self) -> py::object {
             std::optional<Checkpoint> latest;
             use_alone(self, [&](Checkpoints& run) { latest = run.latest(); });
             return latest ? python_record("Checkpoint", *latest) : py::none();
           })
      .def("save",
           [](const Run& self, std::int64_t step, py::handle state, py::handle own) {
             const Value shared = value_in(state);
             const Value of_rank = value_in(own);
             use_alone(self, [&](Checkpoints& run) { run.save(step, shared, of_rank); });
           })
      .def("wait", [](const Run& self) { use_alone(self, [](Checkpoints& run) { run.wait(); }); });
  define(module, "random_state()",
         "The state of torch's generators: the CPU's and the current accelerator's.", &random_state,
         Runs::here);
  define(module, "set_random_state(state)", "Restores what `random_state` gave.", &set_random_state,
         Runs::here);
}

void define_object(py::module_& module) {
  py::class_<Object>(module, "Object",
                     "An instance of a Python or Lua class from a file, as inert data. `save` "
                     "writes it back as it came.")
      .def(
          "class_name", [](const Object& self) { return to_python(self.class_name()); },
          "Such as 'argparse.Namespace'.")
      .def(
          "args", [](const Object& self) { return python_value(self.args()); },
          "What its class was called with.")
      .def(
          "state", [](const Object& self) { return python_value(self.state()); },
          "Usually a dict of its attributes.")
      .def("__getitem__", [](const Object& self,
                             py::handle key) { return python_value(Value(self)[value_in(key)]); })
      .def("__repr__", [](const Object& self) {
        return py::str("Object({!r})").format(to_python(self.class_name()));
      });
}

}  // namespace

void define_files(py::module_& module) {
  define_object(module);
  define(
      module, "load(path)",
      "Reads a file of PyTorch's, NumPy's, Torch7's or safetensors', or a model's folder. Nothing "
      "in it is executed.",
      +[](const std::filesystem::path& path, const LoadOptions& options) {
        return load(path, interruptible(options));
      },
      Runs::here);
  define(
      module, "save(value, path)",
      "Writes in the format that the name implies. The path then holds its old content or all of "
      "the new.",
      +[](const Value& value, const std::filesystem::path& path, const SaveOptions& options) {
        save(value, path, interruptible(options));
      },
      Runs::here);
  define(
      module, "serialize(value)", "The bytes that `save` would write.",
      +[](const Value& value, const SaveOptions& options) {
        return Bytes{serialize(value, interruptible(options))};
      },
      Runs::here);
  define(
      module, "deserialize(bytes)", "As `load`, from bytes.",
      +[](const std::string& bytes, const LoadOptions& options) {
        return deserialize(bytes, interruptible(options));
      },
      Runs::here);
  define_checkpoints(module);
}

}  // namespace python
}  // namespace hodcart
