// What hodcart/_loader.py and hodcart/_batch.py stand on.

#include <c10/util/ScopeExit.h>

#include <hodcart/detail/describe.hpp>
#include <hodcart/ipc.hpp>
#include <sstream>

#include "define.hpp"

namespace hodcart {

BOOST_DESCRIBE_ENUM(Order, sequential, shuffled, with_replacement, block_shuffled, streamed)
HODCART_MEMBERS(Sampler, batches, draw, fingerprint)
HODCART_MEMBERS(ClassSamplerOptions, classes, examples, batches)
HODCART_MEMBERS(LoaderOptions, batch_size, order, seed, workers, drop_last, shard, pool, prefetch,
                prefetch_next_epoch, weights, block_size, blocks_mixed, on_error, max_skipped,
                on_skip, pin_memory, device, sampler, allow_empty_batches, max_tokens, transform,
                lanes, allocator)

namespace python {

struct NativeSampler {
  Sampler sampler;
};

struct NativeAllocator {
  c10::Allocator* allocator = nullptr;
};

template <>
struct Conversion<Sampler> {
  static Sampler from(const Argument& argument) {
    if (py::isinstance<NativeSampler>(argument.object))
      return argument.object.cast<NativeSampler>().sampler;
    if (!py::isinstance(argument.object, from_package("_records", "Sampler")))
      argument.refuse("a hodcart.Sampler");
    return members_in<Sampler>(argument.members(names_of<Sampler>()), argument, ".");
  }
};

template <>
struct Conversion<c10::Allocator*> {
  static c10::Allocator* from(const Argument& argument) {
    return from_python<NativeAllocator>(argument).allocator;
  }
};

template <>
struct Conversion<std::function<void(Dict&, Random&)>> {
  static std::function<void(Dict&, Random&)> from(const Argument& argument) {
    if (py::isinstance<NativeTransform>(argument.object))
      return argument.object.cast<NativeTransform>().change;
    return [function = argument.function()](Dict& tensors, Random& random) {
      in_python([&] {
        tensors =
            value_in(function(py::make_tuple(python_value(tensors), Random(random)))).as<Dict>();
      });
    };
  }
};

template <>
struct Conversion<std::shared_ptr<Loader>> {
  static py::object to(const std::shared_ptr<Loader>& loader) { return py::cast(Owner(loader)); }
};

namespace {

/// One loop over an epoch.
class Loop {
 public:
  explicit Loop(Epoch epoch) : epoch_(std::move(epoch)) {}

  /// Nothing at the end. After ExampleError it goes on with the next batch.
  std::optional<Batch> next() {
    if (is_busy_.exchange(true))
      detail::fail("another thread is already waiting for this loop's next batch");
    const auto leave = c10::make_scope_exit([&] { is_busy_ = false; });
    if (!epoch_) return std::nullopt;
    if (batches_) {
      ++*batches_;
    } else {
      batches_ = epoch_->begin();
    }
    if (*batches_ != epoch_->end()) return **batches_;
    batches_.reset();
    epoch_.reset();
    return std::nullopt;
  }

 private:
  std::atomic<bool> is_busy_ = false;
  std::optional<Epoch> epoch_;
  std::optional<Epoch::iterator> batches_;
};

/// A batch's position, without the batch's memory or the time that a Python dict takes.
struct Bookmark {
  Dict position;
};

py::object stats_of(const LoaderStats& stats) {
  py::list slowest;
  for (const auto& [index, seconds] : stats.slowest) slowest.append(py::make_tuple(index, seconds));
  std::ostringstream report;
  report << stats;
  return from_package("_records", "LoaderStats")(stats.examples, stats.skipped, stats.seconds,
                                                 stats.examples_per_second, stats.waiting,
                                                 stats.busy, stats.workers, slowest, report.str());
}

/// Each field's tensor, or `unread` for a ragged one, whose rows cost time to make.
py::dict dense_fields(const Batch& batch, const py::object& unread) {
  py::dict tensors;
  for (const auto& [name, extent] : batch.extents()) {
    const py::str key(name);
    tensors[key] = extent == Extent::ragged ? unread : python_tensor(batch[name]);
    if (extent == Extent::padded)
      tensors[py::str(std::string(name) + ".lengths")] = python_tensor(batch.lengths(name));
  }
  return tensors;
}

py::list texts_of(const Batch& batch, const std::string& name, bool is_list, bool is_binary) {
  const Field one{.name = name, .is_binary = is_binary};
  const auto converted = [&](const std::vector<std::string_view>& texts) {
    py::list all;
    for (const std::string_view text : texts) all.append(python_text(text, one));
    return all;
  };
  if (!is_list) return converted(batch.texts(name));
  py::list rows;
  for (const std::vector<std::string_view>& texts : batch.text_lists(name))
    rows.append(converted(texts));
  return rows;
}

void define_batch(py::module_& module) {
  py::class_<Batch>(module, "_Batch")
      .def("dense_fields", dense_fields)
      .def("values", [](const Batch& self,
                        std::string_view name) { return python_tensor(self.values(name)); })
      .def("offsets", [](const Batch& self,
                         std::string_view name) { return python_tensor(self.offsets(name)); })
      .def("list",
           [](const Batch& self, std::string_view name) { return to_python(self.list(name)); })
      .def("texts", texts_of)
      .def("size", &Batch::size)
      .def("indices", [](const Batch& self) { return to_python(self.indices()); })
      .def("position", [](const Batch& self) { return python_value(self.position()); })
      .def("bookmark", [](const Batch& self) { return Bookmark{self.position()}; });
  py::class_<Bookmark>(module, "_Bookmark").def("position", [](const Bookmark& self) {
    return python_value(self.position);
  });
  module.def("_row_text",
             [](py::handle row, const std::string& name, bool is_list, bool is_binary) {
               Field field = is_list ? text_list_field(name) : text_field(name);
               field.is_binary = is_binary;
               return python_row(tensor_in(row).value(), field);
             });
}

template <class Ask>
auto about_epoch(const Owner<Loader>& self, std::int64_t epoch, py::handle position,
                 const Ask& ask) {
  return without_gil([&, loader = self.get(), start = value_in(position)] {
    return ask(loader->epoch(epoch, start));
  });
}

void define_loops(py::module_& module) {
  py::class_<Owner<Loop>>(module, "_Loop", py::dynamic_attr())
      .def("next",
           [](const Owner<Loop>& self) {
             std::shared_ptr<Loop> loop = self.get();
             return to_python(without_gil([&] { return std::exchange(loop, nullptr)->next(); }));
           })
      .def("close", &Owner<Loop>::close);
  py::class_<Owner<Loader>>(module, "_Loader", py::dynamic_attr())
      .def("loop",
           [](const Owner<Loader>& self, std::int64_t epoch, py::handle position) {
             return Owner(about_epoch(self, epoch, position, [](Epoch all) {
               return std::make_shared<Loop>(std::move(all));
             }));
           })
      .def("size",
           [](const Owner<Loader>& self, std::int64_t epoch, py::handle position) {
             return about_epoch(self, epoch, position, [](const Epoch& all) { return all.size(); });
           })
      .def("start",
           [](const Owner<Loader>& self, std::int64_t epoch, py::handle position) {
             return python_value(about_epoch(self, epoch, position,
                                             [](const Epoch& all) { return all.position(); }));
           })
      .def("batch",
           [](const Owner<Loader>& self, std::int64_t epoch, std::int64_t index,
              const py::dict& options) {
             const auto batch = std::make_shared<std::optional<Batch>>();
             const auto make = [=, loader = self.get()] { *batch = loader->batch(epoch, index); };
             needs_this_thread(options) ? run_here(make) : run_aside(make);
             return **batch;
           })
      .def("stats", [](const Owner<Loader>& self) { return stats_of(self.get()->stats()); })
      .def("close", &Owner<Loader>::close);
}

}  // namespace

void define_loader(py::module_& module) {
  define_batch(module);
  define_loops(module);
  define(
      module, "Loader(dataset)", "", +[](Input dataset, LoaderOptions options) {
        return std::make_shared<Loader>(std::move(dataset), std::move(options));
      });
  module.attr("_loader") = module.attr("Loader");
  py::delattr(module, "Loader");

  py::class_<NativeTransform>(module, "BatchTransform",
                              "A transform of the library's own, which needs no GIL.")
      .def("__call__", [](const NativeTransform& self, const py::object& batch, Random& random) {
        auto tensors = value_in(batch).as<Dict>();
        run_here([&] { self.change(tensors, random); });
        batch.attr("update")(python_value(tensors));
      });
  const py::class_<NativeSampler> sampler(module, "ClassSampler", "What `class_sampler` gives.");
  define(
      module, "class_sampler(labels)", "Batches of so many classes, with so many examples of each.",
      +[](const std::vector<std::int64_t>& labels, const ClassSamplerOptions& options) {
        return NativeSampler{class_sampler(labels, options)};
      });
  const py::class_<NativeAllocator> allocator(module, "Allocator",
                                              "What `shared_allocator` gives.");
  define(
      module, "shared_allocator()",
      "For a loader's `allocator`: its batches then go to an Outbox with no copy.",
      +[] { return NativeAllocator{shared_allocator()}; });
}

}  // namespace python
}  // namespace hodcart
