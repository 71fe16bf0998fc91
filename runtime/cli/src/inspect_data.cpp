// `hodcart inspect` for datasets.

#include <fmt/ranges.h>

#include <hodcart/detail/bad_examples.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/patterns.hpp>
#include <hodcart/detail/schema.hpp>
#include <hodcart/detail/shards.hpp>
#include <hodcart/file_dataset.hpp>
#include <hodcart/tokens.hpp>
#include <nlohmann/json.hpp>
#ifdef HODCART_HAS_TABLES
#include <hodcart/tables.hpp>
#endif

#include "commands.hpp"
#include "reading.hpp"

namespace hodcart::cli {
namespace {

enum class DataKind { files, table, tar_shards, tokens };

bool has_ending(std::string_view name, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings,
                             [&](std::string_view ending) { return name.ends_with(ending); });
}

DataKind kind_by_name(const std::filesystem::path& path) {
  std::string name = detail::lowered(path.filename().native());
  if (has_ending(name, {".gz", ".zst", ".xz", ".bz2", ".lz4"})) name.erase(name.rfind('.'));
  if (has_ending(name, {".tar", ".tgz"})) return DataKind::tar_shards;
  if (has_ending(name, {".parquet", ".pq", ".arrow", ".feather", ".csv", ".tsv", ".jsonl",
                        ".ndjson", ".json"})) {
    return DataKind::table;
  }
  return has_ending(name, {".idx", ".bin", ".npy"}) ? DataKind::tokens : DataKind::files;
}

// Shards and tokens often have tables of statistics beside them, and images a table of labels.
DataKind kind_of_files(const std::vector<std::filesystem::path>& files) {
  std::map<DataKind, std::size_t> counts;
  for (const std::filesystem::path& file : files) ++counts[kind_by_name(file)];
  if (counts[DataKind::tar_shards] > 0) return DataKind::tar_shards;
  if (counts[DataKind::tokens] > counts[DataKind::files]) return DataKind::tokens;
  return counts[DataKind::files] == 0 ? DataKind::table : DataKind::files;
}

bool looks_like_model(const std::string& folder) {
  return std::ranges::any_of(detail::list_folder(folder), [](const detail::FolderEntry& entry) {
    const std::string& name = entry.name;
    return has_ending(name, {".safetensors", ".distcp", ".index.json"}) || name == "config.json" ||
           name == ".metadata" || name == "snapshots" ||
           (name.ends_with(".bin") && name.find("model") != std::string::npos);
  });
}

std::shared_ptr<Dataset> open_data(DataKind kind, const InspectOptions& options) {
  const std::vector<std::filesystem::path> paths{options.file};
  if (kind == DataKind::files) return file_dataset(paths);
  if (kind == DataKind::tokens) {
    return token_files(paths, {.dtype = options.dtype, .separator = options.separator});
  }
  if (kind == DataKind::tar_shards) {
    const std::vector<std::string> members =
        detail::member_names(detail::open_shards(paths, "tar_shards").front());
    if (members.empty()) detail::fail_not_found("its first shard has no members such as 0001.jpg");
    return tar_shards(paths, members);
  }
#ifdef HODCART_HAS_TABLES
  return table_files(paths);
#else
  detail::fail_unsupported("it is a table, but this build lacks hodcart::tables");
#endif
}

std::string text_preview(std::string_view bytes) {
  constexpr std::size_t longest = 60;
  std::size_t end = std::min(bytes.size(), longest);
  while (end > 0 && end < bytes.size() && (bytes[end] & 0xc0) == 0x80) --end;  // Within a letter.
  const std::string shown = detail::printable(bytes.substr(0, end));
  const bool is_binary = bytes.substr(0, longest).find('\0') != std::string_view::npos ||
                         shown.find("\\x") != std::string::npos;
  if (is_binary) return '<' + size_text(static_cast<double>(bytes.size())) + '>';
  return '"' + shown +
         (end < bytes.size() ? "...\" (" + size_text(static_cast<double>(bytes.size())) + ')'
                             : "\"");
}

std::string number_preview(const at::Tensor& element, const Field& field) {
  if (element.is_floating_point()) return fmt::format("{:g}", element.item<double>());
  if (element.is_complex()) return detail::concat(element.item());
  if (element.scalar_type() == at::kBool) return element.item<bool>() ? "true" : "false";
  if (element.scalar_type() == at::kUInt64) return std::to_string(element.item().toUInt64());
  const auto number = element.item<std::int64_t>();
  const std::vector<std::string>& classes = field.classes.names();
  if (number < 0 || number >= std::ssize(classes)) return std::to_string(number);
  return detail::concat(number, " (", text_preview(classes[number]), ')');
}

template <class Preview>
std::string list_preview(std::int64_t size, std::int64_t most, Preview preview_at) {
  std::vector<std::string> shown;
  shown.reserve(most + 1);
  for (std::int64_t i = 0; i < std::min(size, most); ++i) shown.push_back(preview_at(i));
  if (size > most) shown.push_back(detail::concat("... (", size, " in all)"));
  return fmt::format("[{}]", fmt::join(shown, ", "));
}

std::string preview(const at::Tensor& value, const detail::CheckedField& field) {
  if (field.is_text()) {
    const std::string_view bytes(static_cast<const char*>(value.const_data_ptr()), value.nbytes());
    if (!field.is_text_list) return text_preview(bytes);
    const Texts texts(bytes);
    return list_preview(std::ssize(texts), 3,
                        [&](std::int64_t i) { return text_preview(texts[i]); });
  }
  if (value.dim() == 0) return number_preview(value, field);
  const at::Tensor flat = value.reshape({-1});
  return list_preview(flat.numel(), 8,
                      [&](std::int64_t i) { return number_preview(flat[i], field); });
}

std::string type_of(const detail::CheckedField& field) {
  if (field.is_text()) return field.is_text_list ? "list of text" : "text or bytes";
  std::string type = detail::dtype_name(field.dtype);
  if (!field.shape.empty()) type += detail::concat(' ', at::IntArrayRef(field.shape));
  if (field.extent != Extent::fixed)
    type += field.extent == Extent::padded ? ", padded" : ", ragged";
  const std::size_t classes = field.classes.names().size();
  return classes == 0 ? type : detail::concat(type, ", ", classes, " classes");
}

void print_rows(const Dataset& dataset, const detail::Schema& schema, std::int64_t rows) {
  for (std::int64_t index = 0; index < std::min(rows, dataset.size()); ++index) {
    std::cout << "example " << index << '\n';
    try {
      const Dict values = example(dataset, index);
      for (const detail::CheckedField& field : schema.fields()) {
        std::cout << "  " << detail::printable(field.name) << ": "
                  << preview(values[field.name].as<at::Tensor>(), field) << '\n';
      }
    } catch (const Error& error) {
      if (!detail::is_fault_of_example(std::current_exception())) throw;
      std::cout << "  is bad: " << detail::printable(error.what()) << '\n';
    }
  }
}

void show_data(DataKind kind, const Dataset& dataset, const InspectOptions& options) {
  if (options.checksum) detail::fail("--checksum is for checkpoints, and this is a dataset");
  constexpr std::array kinds{"files", "table", "tar shards", "tokens"};
  const char* format = kinds.at(static_cast<std::size_t>(kind));
  const detail::Schema schema(dataset.fields());
  std::int64_t files = kind == DataKind::files ? dataset.size() : 0;
  std::int64_t bytes = 0;
  for (const File& file : dataset.files()) {
    ++files;
    bytes += file.size();
  }
  if (options.json) {
    nlohmann::ordered_json table{{"format", format},
                                 {"files", files},
                                 {"examples", dataset.size()},
                                 {"fields", nlohmann::json::array()}};
    constexpr std::array extents{"fixed", "padded", "ragged"};
    for (const Field& field : schema.fields()) {
      table["fields"].push_back({{"name", field.name},
                                 {"dtype", detail::dtype_name(field.dtype)},
                                 {"shape", field.shape},
                                 {"extent", extents.at(static_cast<std::size_t>(field.extent))},
                                 {"classes", field.classes.names()}});
    }
    std::cout << table.dump(-1, ' ', /*ensure_ascii=*/true,
                            nlohmann::json::error_handler_t::replace)
              << '\n';
    return;
  }
  std::cout << detail::printable(options.file) << " (" << format << "): " << dataset.size()
            << (dataset.size() == 1 ? " example in " : " examples in ") << files
            << (files == 1 ? " file" : " files")
            << (bytes > 0 ? ", " + size_text(static_cast<double>(bytes)) : "") << "\nfields\n";
  for (const detail::CheckedField& field : schema.fields()) {
    std::cout << "  " << detail::printable(field.name) << ": " << type_of(field) << '\n';
  }
  print_rows(dataset, schema, options.rows);
}

}  // namespace

bool inspect_data(const InspectOptions& options) {
  const std::string& path = options.file;
  DataKind kind = kind_by_name(path);
  if (options.dtype || options.separator) {
    kind = DataKind::tokens;
  } else if (detail::is_pattern(path) || (detail::is_folder(path) && !looks_like_model(path))) {
    kind = kind_of_files(detail::find_files({path}, {.function = "inspect"}));
  } else if (!detail::is_folder(path) &&
             (path.ends_with(".idx") ||
              detail::version_or_none(path + ".idx") != detail::FileVersion())) {
    kind = kind == DataKind::files ? DataKind::tokens : kind;
  } else if (detail::is_folder(path) || kind != DataKind::table ||
             (path.ends_with(".json") && path.find(".index.") != std::string::npos)) {
    return false;
  }
  show_data(kind, *open_data(kind, options), options);
  return true;
}

// If it is no data either, the caller's own error says more.
bool inspect_as_data(const InspectOptions& options) {
  const DataKind kind = kind_by_name(options.file);
  const bool is_checkpoints_name =
      has_ending(options.file, {".npy", ".pth.tar", ".pt.tar", ".json"});
  if (kind == DataKind::files || is_checkpoints_name) return false;
  std::shared_ptr<Dataset> dataset;
  try {
    dataset = open_data(kind, options);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::system) throw;
    return false;
  }
  if (dataset->size() == 0) return false;
  show_data(kind, *dataset, options);
  return true;
}

}  // namespace hodcart::cli
