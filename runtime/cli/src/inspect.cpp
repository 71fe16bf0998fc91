#include <libdeflate.h>

#include <hodcart/detail/numpy.hpp>
#include <hodcart/detail/writer.hpp>
#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "leaves.hpp"
#include "reading.hpp"

namespace hodcart::cli {
namespace {

using detail::concat;
using detail::Named;
using detail::printable;
using Kind = Value::Kind;
using Where = std::pair<const void*, std::string>;
using Checksums = std::map<Where, std::string>;

c10::Storage storage_of(const at::Tensor& tensor) {
  const bool is_sparse = detail::is_sparse_layout(tensor.layout());
  return (is_sparse ? detail::sparse_parts(tensor).back() : tensor).storage();
}

std::string name_of(Format format) {
  return std::ranges::find(format_names, format, &decltype(format_names)::value_type::second)
      ->first;
}

struct Rows {
  Named named;
  Named others;

  [[nodiscard]] Named all() const {
    Named both = named;
    both.insert(both.end(), others.begin(), others.end());
    return both;
  }
};

Rows tensors_in(const detail::Contents& contents, bool enters_once) {
  const int first = first_index(contents.format);
  Rows rows{{}, unnamed_tensors(contents.value, first)};
  detail::for_each_leaf(contents.value, {first, enters_once, /*enters_nested_tensors=*/true},
                        [&](const std::string& name, const Value& leaf, detail::Met met) {
                          if (!has_elements(leaf) || met != detail::Met::leaf) return;
                          // Only to Lua is a bare storage much the same as a tensor.
                          const bool is_named = first == 1 || leaf.kind() == Kind::tensor;
                          (is_named ? rows.named : rows.others).emplace_back(name, leaf);
                        });
  return rows;
}

// The components of a nested tensor are new at each look, so they are told apart by where they lie.
Where where(const Value& value) {
  const at::Tensor tensor = tensor_in(value);
  if (tensor.layout() != at::kStrided || tensor.is_quantized())
    return {detail::identity_of(value), ""};
  return {tensor.storage().unsafeGetStorageImpl(),
          concat(tensor.dtype(), tensor.sizes(), tensor.strides(), tensor.storage_offset(), ' ',
                 tensor.is_conj(), tensor.is_neg())};
}

Checksums checksums_of(const Named& rows, const std::string& path,
                       const detail::Contents& contents) {
  std::map<Where, at::Tensor> tensors;
  double total = 0;
  for (const auto& [name, value] : rows) {
    const at::Tensor tensor = tensor_in(value);
    if (!tensor.is_meta() && tensors.emplace(where(value), tensor).second) {
      total += dense_bytes(tensor);
    }
  }
  check_expansion(path, contents, total);

  ProgressLine progress("checksums");
  Checksums checksums;
  std::uint64_t done = 0;
  for (const auto& [identity, tensor] : tensors) {
    std::uint32_t crc = 0;
    detail::for_each_chunk(tensor.is_quantized() ? tensor.int_repr() : tensor.detach().to_dense(),
                           [&](std::string_view chunk) {
                             crc = libdeflate_crc32(crc, chunk.data(), chunk.size());
                             progress(done += chunk.size(), static_cast<std::uint64_t>(total));
                           });
    checksums[identity] = fmt::format("{:08x}", crc);
  }
  return checksums;
}

void print_table(const detail::Contents& contents, const InspectOptions& options) {
  Rows rows;
  bool has_every_path = true;
  try {
    rows = tensors_in(contents, /*enters_once=*/false);
  } catch (const detail::TooManyPaths&) {
    rows = tensors_in(contents, /*enters_once=*/true);
    has_every_path = false;
  }
  const Checksums checksums =
      options.checksum ? checksums_of(rows.all(), options.file, contents) : Checksums();
  const auto text = [](const nlohmann::ordered_json& json) {
    return json.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
  };

  std::cout << R"({"format":)" << text(name_of(contents.format)) << R"(,"every_path":)"
            << text(has_every_path) << R"(,"metadata":)"
            << nlohmann::json(metadata(contents.value)).dump(-1, ' ', true);
  std::map<const void*, std::size_t> storages;
  const auto print_rows = [&](std::string_view key, const Named& table) {
    std::cout << ",\"" << key << "\":[";
    const char* separator = "\n";
    for (const auto& [name, value] : table) {
      const at::Tensor tensor = tensor_in(value);
      nlohmann::ordered_json row{{"name", name},
                                 {"dtype", detail::dtype_name(tensor.scalar_type())},
                                 {"shape", tensor.sizes().vec()}};
      if (const auto crc = checksums.find(where(value)); crc != checksums.end()) {
        row["crc32"] = crc->second;
      }
      row["storage"] = storages.emplace(storage_of(tensor).unsafeGetStorageImpl(), storages.size())
                           .first->second;
      std::cout << std::exchange(separator, ",\n") << text(row);
    }
    std::cout << "\n]";
  };
  print_rows("tensors", rows.named);
  if (!rows.others.empty()) print_rows("other_tensors", rows.others);
  std::cout << "}\n";
}

/// Shows each container once, so that the time follows the file's size and not its paths.
class Tree {
 public:
  Tree(int first_index, Checksums checksums)
      : first_index_(first_index), checksums_(std::move(checksums)) {}

  void print(const std::string& label, const std::string& name, const Value& value) {
    std::cout << std::string(2 * std::min(depth_, deepest_indent), ' ') << label << ": ";
    const bool is_nested = value.kind() == Kind::tensor && detail::held_tensor(value).is_nested();
    if (has_elements(value) && !is_nested) return print_tensor(name, value);
    if (value.kind() >= Kind::list || is_nested) {
      const auto [first, is_new] = containers_.try_emplace(detail::identity_of(value), name, value);
      if (!is_new && !is_small(value)) {
        std::cout << "the same as " << shown(first->second.first) << '\n';
        return;
      }
    }
    const std::optional<Named> contents = detail::children_or_components(value, first_index_);
    std::cout << summary(detail::plain(value), contents) << '\n';
    if (!contents || is_flat(value)) return;
    detail::one_level_down(depth_, [&] {
      for (const auto& [key, child] : *contents) {
        print(label_for(key), detail::joined(name, key).substr(0, longest_name), child);
      }
    });
  }

  void print_unnamed(const Named& tensors) {
    if (!tensors.empty()) std::cout << "tensors that a state_dict does not name:\n";
    for (const auto& [name, tensor] : tensors) {
      std::cout << "  " << label_for(name.substr(0, longest_name)) << ": ";
      print_tensor(name, tensor);
    }
  }

  void print_totals() const {
    std::cout << tensors_ << (tensors_ == 1 ? " tensor in " : " tensors in ") << storages_.size()
              << (storages_.size() == 1 ? " storage of " : " storages of ") << size_text(bytes_)
              << '\n';
  }

 private:
  static constexpr int deepest_indent = 40;
  static constexpr std::size_t longest_name = 300;
  static constexpr std::size_t most_in_line = 10;

  static std::string label_for(const std::string& key) {
    return key.empty() ? "\"\"" : printable(key);
  }
  static std::string shown(const std::string& name) {
    return name.empty() ? "the root" : printable(name);
  }

  static bool is_sequence(const Value& value) {
    return value.kind() == Kind::list || value.kind() == Kind::tuple;
  }
  static bool is_flat(const Value& value) {
    return is_sequence(value) &&
           std::ranges::all_of(detail::elements_of(value), [](const Value& element) {
             return detail::plain(element).kind() < Kind::tensor;
           });
  }
  static bool is_small(const Value& value) {
    return is_sequence(value) && detail::elements_of(value).size() <= most_in_line &&
           is_flat(value);
  }

  static std::string in_line(const Value& sequence) {
    const std::vector<Value>& elements = detail::elements_of(sequence);
    std::string text;
    for (std::size_t i = 0; i < std::min(elements.size(), most_in_line); ++i) {
      text += (i == 0 ? "" : ", ") + detail::describe(elements[i]);
    }
    if (elements.size() > most_in_line)
      text += concat(", and ", elements.size() - most_in_line, " more");
    return sequence.kind() == Kind::list ? '[' + text + ']' : '(' + text + ')';
  }

  static std::string summary(const Value& value, const std::optional<Named>& contents) {
    if (is_flat(value)) return in_line(value);
    if (value.kind() == Kind::bytes) return concat(detail::held_text(value).size(), " bytes");
    if (value.kind() == Kind::atomic_counter)
      return concat("counter at ", value.as<AtomicCounter>().get());
    if (value.kind() == Kind::object) {
      const auto object = value.as<Object>();
      return printable(object.class_name().substr(0, longest_name)) +
             (contents || object.args().empty() ? "" : in_line(object.args()));
    }
    if (!contents) return detail::describe(value);
    if (value.kind() == Kind::tensor) return concat("nested tensor of ", contents->size());
    return concat(detail::describe(value.kind()).substr(2), " of ", contents->size());
  }

  void print_tensor(const std::string& name, const Value& value) {
    const at::Tensor tensor = tensor_in(value);
    const c10::Storage storage = storage_of(tensor);
    const auto [first, is_new] = storages_.try_emplace(storage.unsafeGetStorageImpl(), name);
    ++tensors_;
    if (is_new && !tensor.is_meta()) bytes_ += static_cast<double>(storage.nbytes());

    std::cout << detail::dtype_name(tensor.scalar_type()) << ' ' << tensor.sizes();
    if (value.kind() == Kind::storage) std::cout << " storage";
    if (tensor.layout() == at::kStrided) {
      std::cout << ", " << (tensor.is_meta() ? "no data" : size_text(dense_bytes(tensor)));
      if (!tensor.is_contiguous()) std::cout << ", strides " << tensor.strides();
    } else {
      std::cout << ", " << tensor.layout() << " with " << tensor._nnz() << " entries";
    }
    if (tensor.requires_grad()) std::cout << ", requires grad";
    if (const auto crc = checksums_.find(where(value)); crc != checksums_.end()) {
      std::cout << ", crc32 " << crc->second;
    }
    if (!is_new) std::cout << ", shares memory with " << shown(first->second);
    std::cout << '\n';
  }

  int first_index_;
  Checksums checksums_;
  std::map<const void*, std::pair<std::string, Value>> containers_;
  std::map<const void*, std::string> storages_;
  std::size_t tensors_ = 0;
  double bytes_ = 0;
  int depth_ = 0;
};

}  // namespace

void inspect(const InspectOptions& options) {
  if (inspect_data(options)) return;
  std::optional<detail::Contents> read;
  try {
    read = read_file(options.file,
                     options.checksum ? detail::Reading::deferred : detail::Reading::outline);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::system || !inspect_as_data(options)) throw;
    return;
  }
  const detail::Contents& contents = *read;
  if (options.json) return print_table(contents, options);
  Tree tree(first_index(contents.format),
            options.checksum
                ? checksums_of(tensors_in(contents, true).all(), options.file, contents)
                : Checksums());
  const std::string shards = contents.files > 1 ? concat(", ", contents.files, " shards") : "";
  tree.print(concat(printable(options.file), " (", name_of(contents.format), shards, ')'), "",
             contents.value);
  for (const auto& [key, text] : metadata(contents.value)) {
    std::cout << "metadata " << detail::quote(key) << ": " << detail::quote(text) << '\n';
  }
  tree.print_unnamed(unnamed_tensors(contents.value, first_index(contents.format)));
  tree.print_totals();
}

}  // namespace hodcart::cli
