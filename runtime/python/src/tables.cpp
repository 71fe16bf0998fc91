#include <hodcart/tables.hpp>

#include "define.hpp"

namespace hodcart {

HODCART_MEMBERS(TableOptions, columns, stack, dtypes, nulls, classes, cache_bytes, text, delimiter,
                decimal_point, header_line, names, quote, escape, padding, keep_empty_rows, missing,
                thousands, units, hash, unknown, ragged, lines, split)

void python::define_tables(py::module_& module) {
  DatasetClass<Table, Dataset>(module, "Table", "What `table_files` gives.")
      .def(
          "classes",
          [](const Table& self, std::string_view field) { return to_python(self.classes(field)); },
          py::arg("field"), "What the labels of a field mean.");
  define(
      module, "table_files(files)",
      "The rows of Parquet, Arrow, CSV, JSON or text files, one after another.",
      +[](const Paths& files, const TableOptions& options) { return table_files(files, options); });
}

}  // namespace hodcart
