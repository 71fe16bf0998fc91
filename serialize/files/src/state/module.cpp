#include <torch/nn/module.h>

#include <hodcart/detail/deferred.hpp>
#include <hodcart/detail/remote.hpp>
#include <hodcart/params.hpp>

#include "about.hpp"
#include "folder/listing.hpp"
#include "formats.hpp"
#include "key_path.hpp"
#include "state/fitting.hpp"
#include "state/saved_names.hpp"
#include "state/sharded_load.hpp"

namespace hodcart {
namespace {

detail::Named defined_members(const torch::OrderedDict<std::string, at::Tensor>& members) {
  detail::Named named;
  for (const auto& member : members) {
    if (member->defined()) named.emplace_back(member.key(), member.value());
  }
  return named;
}

detail::ScriptModule tree_of(const torch::nn::Module& module, std::string name = {}) {
  detail::ScriptModule tree{std::move(name),
                            defined_members(module.named_parameters(/*recurse=*/false)),
                            defined_members(module.named_buffers(/*recurse=*/false))};
  for (const auto& child : module.named_children())
    tree.modules.push_back(tree_of(**child, child.key()));
  return tree;
}

void collect(const detail::ScriptModule& module, const std::string& prefix, bool with_buffers,
             Dict& state) {
  for (const auto& [name, tensor] : module.parameters)
    state.set(detail::joined(prefix, name), tensor);
  for (const auto& [name, tensor] : with_buffers ? module.buffers : detail::Named()) {
    state.set(detail::joined(prefix, name), tensor);
  }
  for (const detail::ScriptModule& child : module.modules) {
    collect(child, detail::joined(prefix, child.name), with_buffers, state);
  }
}

Dict members_of(const torch::nn::Module& module, bool with_buffers = true) {
  Dict members;
  collect(tree_of(module), "", with_buffers, members);
  return members;
}

// torch::save names a list's tensors "0", "1" and so on.
bool is_list(const Dict& given) {
  std::size_t index = 0;
  return !given.empty() && std::ranges::all_of(given, [&](const Dict::Entry& entry) {
    return entry.first.as<std::string>() == std::to_string(index++);
  });
}

// A list holds all of the state, or the parameters. Python lists a tied one once, libtorch twice.
Dict named_by_position(const torch::nn::Module& module, const Dict& wanted, const Dict& given) {
  Dict order = given.size() == wanted.size() ? wanted : members_of(module, /*with_buffers=*/false);
  if (given.size() < order.size()) {
    Dict first_names;
    Dict seen;
    for (const auto& [name, tensor] : order) {
      if (!seen.contains(tensor)) first_names.set(name, tensor);
      seen.set(tensor, {});
    }
    order = first_names;
  }
  Dict named;
  auto next = order.begin();
  for (const auto& [index, value] : given) {
    named.set(next == order.end() ? index : (next++)->first, value);
  }
  return named;
}

// Only those that the module wants are read.
void read_deferred_tensors(const Dict& wanted, Dict& given) {
  std::vector<Value> names;
  std::vector<at::Tensor> tensors;
  for (const auto& [name, value] : given) {
    if (value.kind() != Value::Kind::tensor || !wanted.contains(name)) continue;
    if (!detail::is_deferred(value.as<at::Tensor>())) continue;
    names.push_back(name);
    tensors.push_back(value.as<at::Tensor>());
  }
  detail::give_data(tensors);
  for (std::size_t i = 0; i < names.size(); ++i) given.set(names[i], tensors[i]);
}

ParamsReport load_members(const torch::nn::Module& module, const Dict& wanted, const Value& state,
                          detail::SavedNames& names, const LoadParamsOptions& options) {
  Dict given = names.flattened(state);
  const bool is_by_position = is_list(given) && !wanted.contains("0");
  if (is_by_position) given = named_by_position(module, wanted, given);
  read_deferred_tensors(wanted, given);

  detail::Findings findings;
  std::vector<detail::Assignment> assignments =
      fitting_together(fitting_alone(wanted, given, findings), findings);
  note_missing(wanted, given, assignments, state, options.strip_prefix, findings);
  note_unexpected(wanted, given, findings);
  if (options.strict) {
    findings.refuse_any(
        is_by_position && !findings.report.missing.empty()
            ? "\na list of parameters has no buffers; .strict = false leaves them as they are"
            : "");
  }
  detail::assign_all(std::move(assignments));
  return findings.report;
}

}  // namespace

Dict state_dict(const torch::nn::Module& module) {
  Dict state;
  for (const auto& [name, tensor] : members_of(module))
    state.set(name, tensor.as<at::Tensor>().detach());
  return state;
}

ParamsReport load_state_dict(torch::nn::Module& module, const Value& state,
                             const LoadParamsOptions& options) {
  const Dict wanted = members_of(module);
  detail::SavedNames names(options, wanted);
  return load_members(module, wanted, state, names, options);
}

void save_params(const torch::nn::Module& module, const std::filesystem::path& path,
                 const SaveOptions& options) {
  if (options.format != Format::torchscript) return save(state_dict(module), path, options);
  detail::save_script(tree_of(module), members_of(module), path, options);
}

ParamsReport load_params(torch::nn::Module& module, const std::filesystem::path& path,
                         const LoadParamsOptions& options) {
  const std::filesystem::path location = detail::given_path(path);
  return detail::about(location, [&] {
    const Dict wanted = members_of(module);
    if (detail::is_model_folder(location) && !detail::is_sharded_checkpoint(location)) {
      const detail::ModelFolder folder(location);
      if (folder.shards() > 1) return load_shards(wanted, folder, options);
    }
    const auto read = [&](detail::Reading reading) {
      return detail::read_path(location, {.device = at::kCPU}, reading).value;
    };
    detail::SavedNames names(options, wanted);
    // The user's function may take long, so it runs before the file's writers are made to wait.
    if (options.rename) names.flattened(read(detail::Reading::outline));
    return load_members(module, wanted, read(detail::Reading::borrowed), names, options);
  });
}

}  // namespace hodcart
