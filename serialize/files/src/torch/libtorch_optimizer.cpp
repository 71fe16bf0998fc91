// `torch::save(optimizer)` writes modules with these attributes, where a key is a parameter's
// address in decimal:
//
//     pytorch_version = "1.5.0"
//     state           = {key: {"step": ..., ...}}
//     param_groups    = {"param_groups/size": tensor,
//                        "param_groups/0": {"params/size": tensor, "params/0": key, "options":
//                        {...}}}

#include <hodcart/detail/nodes.hpp>

#include "torch/script_read.hpp"

namespace hodcart::detail {
namespace {

Dict fields_of(const Value& module) { return module.as<Object>().state().as<Dict>(); }

std::vector<Value> numbered(const Dict& fields, const std::string& prefix) {
  std::vector<Value> values;
  while (std::optional<Value> next = fields.get(prefix + std::to_string(values.size()))) {
    values.push_back(std::move(*next));
  }
  return values;
}

}  // namespace

std::optional<Dict> libtorch_optimizer_state(const Value& module) {
  if (module.kind() != Value::Kind::object) return std::nullopt;
  const Value root = module.as<Object>().state();
  if (root.kind() != Value::Kind::dict || root.as<Dict>().size() != 3) return std::nullopt;
  for (const char* key : {"pytorch_version", "state", "param_groups"}) {
    if (!root.as<Dict>().contains(key)) return std::nullopt;
  }

  // Addresses differ in every run, so the parameters are numbered, as Python does.
  Dict ids;
  List groups;
  Dict seen;  // Repeated references could otherwise multiply a small file.
  for (const Value& saved : numbered(fields_of(root["param_groups"]), "param_groups/")) {
    Dict group = fields_of(saved["options"]);
    for (const Value& part : {Value(fields_of(saved)), Value(group)}) {
      if (seen.contains(part)) fail_damaged("it is damaged: two of an optimiser's groups are one");
      seen.set(part, {});
    }
    List listed;
    for (const Value& key : numbered(fields_of(saved), "params/")) {
      if (ids.contains(key)) continue;
      listed.push_back(ids.size());
      ids.set(key, ids.size());
    }
    Dict options;
    for (const auto& [name, option] : group) options.set(name, option);
    options.set("params", listed);
    groups.push_back(options);
  }
  Dict states;
  const Dict saved = fields_of(root["state"]);
  for (const auto& [key, id] : ids) {
    if (saved.contains(key)) states.set(id, fields_of(saved[key]));
  }
  for (const auto& [key, state] : saved) {
    if (!ids.contains(key)) states.set(key, fields_of(state));
  }
  return Dict{{"state", states}, {"param_groups", groups}};
}

}  // namespace hodcart::detail
