#include <boost/algorithm/string/replace.hpp>

#include "commands.hpp"
#include "leaves.hpp"
#include "reading.hpp"

namespace hodcart::cli {
namespace {

// A key may hold dots itself, so the longest one that fits is taken. In a flat state_dict, a prefix
// picks the entries under it.
Value sub_value(Value value, std::string_view key, int first_index, const std::string& path) {
  for (std::string_view rest = key;;) {
    const detail::Named contents = detail::children(value, first_index).value_or(detail::Named());
    const detail::Named::value_type* longest = nullptr;
    Dict under_prefix;
    for (const auto& entry : contents) {
      const std::string& name = entry.first;
      if (name == rest) return entry.second;
      if (name.starts_with(rest) && name[rest.size()] == '.') {
        under_prefix.set(name.substr(rest.size() + 1), entry.second);
      }
      if (rest.starts_with(name) && rest[name.size()] == '.' &&
          (longest == nullptr || name.size() > longest->first.size())) {
        longest = &entry;
      }
    }
    if (!under_prefix.empty()) return under_prefix;
    if (longest == nullptr) {
      detail::fail_not_found(detail::printable(path), ": it has no key ", detail::quote(key),
                             "; hodcart inspect lists those that it has");
    }
    rest.remove_prefix(longest->first.size() + 1);
    value = longest->second;
  }
}

// The part keeps the file's metadata, and what TorchScript had beside the state under its key.
Value part_of(const detail::Contents& contents, const std::string& key, const std::string& path) {
  const Value part = sub_value(contents.value, key, first_index(contents.format), path);
  if (part.kind() != Value::Kind::dict) return part;
  const Value metadata = detail::attribute_of(contents.value, detail::metadata_key);
  if (!metadata.is_none()) detail::set_attribute(part.as<Dict>(), detail::metadata_key, metadata);
  Dict others;
  const Value attributes = detail::attribute_of(contents.value, detail::script_attributes_key);
  for (const auto& [name, value] : detail::children(attributes).value_or(detail::Named())) {
    if (name.starts_with(key + '.')) others.set(name.substr(key.size() + 1), value);
  }
  if (!others.empty())
    detail::set_attribute(part.as<Dict>(), detail::script_attributes_key, others);
  return part;
}

// The library refuses the other losses.
void refuse_losses(const ConvertOptions& options, const detail::Contents& contents,
                   const Value& value, Format format) {
  const std::string in = detail::printable(options.in);
  std::error_code absent;
  if (!contents.script.empty() && std::filesystem::equivalent(options.in, options.out, absent)) {
    detail::fail_unsupported(
        in,
        ": it has a model's code, which hodcart cannot write back; give the output another name");
  }
  if (options.tensors_only) return;
  if (!contents.script.empty() && format == Format::torchscript) {
    detail::fail_unsupported(
        in, ": it has a model's code, which hodcart cannot write; --tensors-only leaves it out");
  }
  std::map<std::string, std::string> kept = metadata(value);
  kept.erase("format");
  if (!kept.empty() && format != Format::safetensors && format != Format::torch &&
      format != Format::torch_legacy) {
    detail::fail_unsupported(in, ": it has the metadata ", detail::quote(kept.begin()->first),
                             ", which that format has no place for; --tensors-only leaves it out");
  }
}

void tell_what_was_left_out(const ConvertOptions& options, const detail::Contents& contents,
                            const Value& value) {
  if (!contents.script.empty())
    std::cerr << "hodcart: the model's code is not in " << detail::printable(options.out) << '\n';
  if (!options.tensors_only) return;
  detail::Named left_out = unnamed_tensors(value);
  for (auto& leaf : leaves_of(value)) {
    if (leaf.second.kind() != Value::Kind::tensor) left_out.push_back(std::move(leaf));
  }
  constexpr std::size_t most_named = 10;
  for (std::size_t i = 0; i < std::min(left_out.size(), most_named); ++i) {
    std::cerr << (i == 0 ? "hodcart: left out " : ", ") << detail::quote(left_out[i].first);
  }
  if (left_out.size() > most_named) std::cerr << " and " << left_out.size() - most_named << " more";
  if (!left_out.empty()) std::cerr << '\n';
}

}  // namespace

void convert(const ConvertOptions& options) {
  const detail::Contents contents = read_file(options.in, detail::Reading::deferred);
  const Value value = options.key ? part_of(contents, *options.key, options.in) : contents.value;
  const Format format = options.format.value_or(detail::format_for_name(options.out));
  refuse_losses(options, contents, value, format);
  SaveOptions saving{
      .format = format, .metadata = options.metadata, .tensors_only = options.tensors_only};
  if (format == Format::safetensors || format == Format::npy || format == Format::npz) {
    check_expansion(options.in, contents, dense_bytes(leaves_of(value)));
  }
  // Hugging Face's libraries look for it.
  if (format == Format::safetensors && contents.format != format && metadata(value).empty()) {
    saving.metadata.emplace("format", "pt");
  }
  try {
    ProgressLine progress("writing " + options.out);
    saving.progress = std::ref(progress);
    save(value, options.out, saving);
  } catch (const Error& error) {
    std::string message = error.what();
    if (message.ends_with("dense tensors") && !options.tensors_only) {
      message += "; --key picks a part, and --tensors-only leaves out what is not a tensor";
    }
    if (message.ends_with("takes named ones")) message += ", and --key picks one";
    boost::replace_last(message, "; tensors_only", "; --tensors-only");
    throw Error(message, error.kind());
  }
  tell_what_was_left_out(options, contents, value);
}

}  // namespace hodcart::cli
