// The Dataset class, the sources that need no further library, and datasets of datasets.

#include <ATen/CPUGeneratorImpl.h>

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/example_reader.hpp>
#include <hodcart/detail/row_access.hpp>
#include <hodcart/detail/schema.hpp>
#include <hodcart/file_dataset.hpp>
#include <hodcart/tokens.hpp>

#include "define.hpp"
#include "tar_options.hpp"

namespace hodcart {

BOOST_DESCRIBE_ENUM(Packing, chop, whole)
BOOST_DESCRIBE_ENUM(TooLong, cut, truncate, drop)
HODCART_MEMBERS(PackOptions, length, packing, padding, tokens, labels, others, too_long)
HODCART_MEMBERS(SplitOptions, seed, strata, groups)
HODCART_MEMBERS(MixSource, dataset, weight)
HODCART_MEMBERS(MixChange, from, weights)
HODCART_MEMBERS(MixOptions, size, seed, changes, source_field)
HODCART_MEMBERS(TokenFileOptions, dtype, separator, separator_begins, header_bytes)

namespace python {
namespace {

std::int64_t size_of(const Dataset& dataset) {
  return without_gil([&] { return dataset.size(); });
}

py::dict example_in(detail::FillContext& context, const Dataset& dataset, std::int64_t index,
                    std::int64_t epoch) {
  const std::int64_t size = size_of(dataset);
  if (index < -size || index >= size)
    throw py::index_error(detail::concat("there is no example ", index, " in a dataset of ", size));
  const Dict tensors = without_gil([&] {
    return detail::example_in(context, dataset, index < 0 ? index + size : index, epoch);
  });
  py::dict members;
  for (const Field& field : dataset.fields())
    members[to_python(field.name)] = python_row(tensors[field.name].as<at::Tensor>(), field);
  return members;
}

py::dict example_of(const Dataset& dataset, std::int64_t index, std::int64_t epoch) {
  detail::FillContext context(0);
  return python::example_in(context, dataset, index, epoch);
}

/// A seed from PyTorch's generator, which `advances` or stays as it is.
std::uint64_t next_seed(bool advances) {
  at::Generator global = at::detail::getDefaultCPUGenerator();
  const std::lock_guard lock(global.mutex());
  return (advances ? global : global.clone()).get<at::CPUGeneratorImpl>()->random64();
}

// With a fixed seed, DataLoader or a wrapper of the user's would get the same crop in every epoch.
py::dict item_of(const Dataset& dataset, std::int64_t index) {
  detail::FillContext context(without_gil([] { return next_seed(/*advances=*/false); }));
  py::dict members = python::example_in(context, dataset, index, 0);
  if (context.has_drawn) without_gil([] { return next_seed(/*advances=*/true); });
  return members;
}

py::object description_of(const py::object& self) {
  const auto& dataset = self.cast<const Dataset&>();
  return from_package("_records", "describe_dataset")(py::type::of(self), size_of(dataset),
                                                      to_python(dataset.fields()));
}

void define_class(py::module_& module) {
  py::class_<Dataset, std::shared_ptr<Dataset>>(
      module, "Dataset", py::dynamic_attr(),
      "Examples by index. `dataset[i]` is a dict of tensors and texts.")
      .def("__len__", size_of)
      .def("size", size_of, "The number of examples.")
      .def("__getitem__", item_of)
      .def("__iter__",
           [](const py::object& self) { return from_package("_functions", "examples")(self); })
      .def("__repr__", description_of)
      .def(
          "fields", [](const Dataset& self) { return to_python(self.fields()); },
          "The name, dtype and shape of each field.")
      .def(
          "fingerprint",
          [](const Dataset& self) {
            return to_python(without_gil([&] { return self.fingerprint(); }));
          },
          "What the dataset is made of. A position refuses a dataset that differs.")
      .def(
          "name_of",
          [](const Dataset& self, std::int64_t index) {
            detail::check_index(index, size_of(self));
            return to_python(without_gil([&] { return self.name_of(index); }));
          },
          py::arg("index"), "What an error calls the example, such as its file's name.")
      .def("has_lengths", &Dataset::has_lengths,
           "Whether it knows each example's length without reading it.")
      .def(
          "length",
          [](const Dataset& self, std::int64_t index, std::int64_t epoch) {
            detail::check_index(index, size_of(self));
            return without_gil([&] { return self.length(index, epoch); });
          },
          py::arg("index"), py::arg("epoch") = 0, "An example's length, as `max_tokens` counts it.")
      .def("changes_with_epoch", &Dataset::changes_with_epoch, "Whether it is a mix.");
  module.def(
      "example", example_of, py::arg("dataset"), py::arg("index"), py::arg("epoch") = 0,
      "example(dataset, index, epoch=0)\n--\n\nOne example, with the random numbers of seed 0.");
}

void define_sources(py::module_& module) {
  define(
      module, "tensor_dataset(tensors)",
      "A field for each named CPU tensor or array, whose rows are the examples. Nothing is copied.",
      +[](const std::vector<std::pair<std::string, at::Tensor>>& tensors) {
        Dict named;
        for (const auto& [name, tensor] : tensors) named.set(name, tensor);
        return tensor_dataset(named);
      });
  define(
      module, "file_dataset(paths)",
      R"(An example for each file, with the fields "bytes" and "path".)",
      +[](const Paths& paths) { return file_dataset(paths); });
  define(module, "with_files(dataset, path, bytes, root?)",
         "Adds the field `bytes`, which holds the file that the field `path` names.", &with_files);
  define(module, "tar_shards(shards, members)",
         R"(WebDataset's shards. Each member, such as "jpg", is a field of bytes.)", &tar_shards);
  define(
      module, "token_files(files)",
      "The documents of Megatron's, llm.c's, Lit-GPT's, .npy and bare token files.",
      +[](const Paths& files, const TokenFileOptions& options) {
        return token_files(files, options);
      });
  define(
      module, "find_files(paths)",
      "The files that patterns, ranges and folders stand for, in order.", +[](const Paths& paths) {
        std::vector<std::string> found;
        for (const auto& path : find_files(paths)) found.push_back(path);
        return found;
      });
}

void define_compositions(py::module_& module) {
  define(module, "subset(dataset, indices)", "Its example i is the dataset's example `indices[i]`.",
         &subset);
  define(module, "split(dataset, fractions, seed?)",
         "Disjoint random parts that hold every example once.", &split);
  define(module, "split_by(dataset, field, fractions, seed?)",
         "Parts that a hash of `field` chooses, so that equal keys stay together.", &split_by);
  define(module, "split_indices(size, fractions)",
         "The parts of a stratified or grouped split, for `subset`.", &split_indices);
  define(
      module, "concat(datasets)", "The examples of each dataset, one after another.",
      +[](std::vector<Input> datasets) { return concat(std::move(datasets)); });
  define(module, "mix(sources)",
         "One endless shuffled sequence from pairs of a dataset and its weight.", &mix);
  define(module, "zip(datasets)", "Example i has the fields of every dataset's example i.", &zip);
  define(module, "select_fields(dataset, names)",
         "Only these fields. The work for the others is saved.", &select_fields);
  define(
      module, "rename_fields(dataset, names)",
      "The same fields, renamed by a dict from old to new.",
      +[](Input dataset, const std::vector<std::pair<std::string, std::string>>& names) {
        return rename_fields(std::move(dataset), names);
      });
  define(
      module, "with_lengths(dataset, lengths)",
      "The same examples, with a length each for `max_tokens` and `packed`.",
      +[](Input dataset, std::vector<std::int64_t> lengths) {
        if (std::ssize(lengths) != dataset->size())
          detail::fail("with_lengths has ", lengths.size(), " lengths for ", dataset->size(),
                       " examples");
        return with_lengths(std::move(dataset), [all = std::move(lengths)](std::int64_t index) {
          return all.at(index);
        });
      });
  define(module, "packed(documents)",
         R"(Rows of documents, with "tokens", "targets", "positions" and "segments".)", &packed);
  define(module, "attention_mask(segments)",
         "Bool [rows, 1, length, length], true where a packed token may attend.", &attention_mask,
         Runs::here);
  define(module, "cumulative_lengths(segments)",
         "Where each packed document starts, as FlashAttention takes it.", &cumulative_lengths,
         Runs::here);
  define(module, "column(dataset, field)", "One fixed field of every example, as a tensor.",
         &column);
  define(
      module, "cached(dataset, folder?)",
      "The same examples, computed once into files and then mapped.",
      +[](const Input& dataset, const std::filesystem::path& folder, const PassOptions& options) {
        return folder.empty() ? cached(dataset, options) : cached(dataset, folder, options);
      });
}

}  // namespace

void define_datasets(py::module_& module) {
  define_class(module);
  define_sources(module);
  define_compositions(module);
}

}  // namespace python
}  // namespace hodcart
