#include "state/optimizer_matching.hpp"

#include <torch/nn/module.h>
#include <torch/optim/optimizer.h>

#include <hodcart/detail/names.hpp>
#include <hodcart/detail/nodes.hpp>

#include "state/fields.hpp"

namespace hodcart::detail {
namespace {

struct SavedParameter {
  std::string id;
  std::optional<std::string> name;
  Value state = Dict();

  [[nodiscard]] std::string label() const { return name ? quote(*name) : printable(id); }
};

struct SavedGroup {
  Dict fields;
  std::vector<SavedParameter> parameters{};
};

bool is_name(const Value& id) {
  return id.kind() == Value::Kind::string &&
         held_text(id).find_first_not_of("0123456789") != std::string::npos;
}

std::vector<Value> listed(const Value& sequence) { return elements_of(sequence); }

// Ids meet as text, because torch.distributed.checkpoint makes strings of the state's keys alone.
// It can also put names in place of the ids.
std::vector<SavedGroup> saved_groups(const Value& saved) {
  const Fields root(saved);
  std::map<std::string, std::pair<Value, bool>> states;
  for (const auto& [id, state] :
       root.read("state", [](const Value& all) { return all.as<Dict>(); })) {
    if (!states.try_emplace(key_text(id), state, false).second)
      fail("it has two states for ", describe(id));
  }
  std::vector<SavedGroup> groups;
  for (const Value& fields : root.read("param_groups", listed)) {
    const Fields group(fields);
    const std::vector<Value> ids = group.read("params", listed);
    const std::vector<Value> names =
        group.has("param_names") ? group.read("param_names", listed) : ids;
    if (names.size() != ids.size()) {
      fail("its group ", groups.size(), " has ", ids.size(), " parameters, but ", names.size(),
           " param_names");
    }
    groups.push_back({group.all()});
    for (std::size_t p = 0; p < ids.size(); ++p) {
      SavedParameter parameter{key_text(ids[p]), {}};
      if (group.has("param_names") || is_name(ids[p])) parameter.name = key_text(names[p]);
      if (const auto found = states.find(parameter.id); found != states.end()) {
        parameter.state = found->second.first;
        found->second.second = true;
      }
      groups.back().parameters.push_back(std::move(parameter));
    }
  }
  for (const auto& [id, state] : states) {
    if (!state.second) fail("its state ", quote(id), " matches no parameter of its groups");
  }
  return groups;
}

bool has_names(const std::vector<SavedGroup>& groups) {
  return std::ranges::all_of(groups, [](const SavedGroup& group) {
    return std::ranges::all_of(group.parameters,
                               [](const SavedParameter& each) { return each.name.has_value(); });
  });
}

std::vector<MatchedGroup> by_position(const torch::optim::Optimizer& optimizer,
                                      const std::vector<SavedGroup>& saved) {
  const ParameterGroups distinct = distinct_parameters(optimizer);
  std::vector<MatchedGroup> matched;
  for (std::size_t g = 0; g < saved.size(); ++g) {
    // A tied weight may also be there as often as libtorch lists it.
    const std::vector<at::Tensor>& all = optimizer.param_groups()[g].params();
    const std::size_t count = saved[g].parameters.size();
    const std::vector<at::Tensor>& tensors = count == all.size() ? all : distinct[g];
    if (count != tensors.size()) {
      fail("its group ", g, " has ", count, " parameters, but the optimiser's has ", tensors.size(),
           tensors.size() < all.size() ? ", counting a tensor that is listed twice once" : "");
    }
    matched.push_back({saved[g].fields, {}});
    for (std::size_t p = 0; p < count; ++p) {
      matched.back().parameters.push_back(
          {tensors[p], saved[g].parameters[p].label(), saved[g].parameters[p].state});
    }
  }
  return matched;
}

// An optimiser's tensors have no names, so only their shapes can show that the order is the same.
void refuse_lookalikes(const std::vector<MatchedGroup>& groups) {
  std::map<std::vector<std::int64_t>, const MatchedParameter*> by_shape;
  for (const MatchedGroup& group : groups) {
    for (const MatchedParameter& parameter : group.parameters) {
      const MatchedParameter& other =
          *by_shape.try_emplace(parameter.tensor.sizes().vec(), &parameter).first->second;
      if (other.tensor.is_same(parameter.tensor)) continue;
      fail(other.label, " and ", parameter.label,
           " could be mistaken for each other, since both have shape ", parameter.tensor.sizes(),
           "; pass the module too, so that they are matched by name");
    }
  }
}

MatchedGroup named_group(const SavedGroup& saved, const Dict& tensors,
                         std::string_view strip_prefix) {
  MatchedGroup group{saved.fields, {}};
  for (const SavedParameter& parameter : saved.parameters) {
    std::string_view name = *parameter.name;
    if (name.starts_with(strip_prefix)) name.remove_prefix(strip_prefix.size());
    if (!tensors.contains(name)) {
      const std::size_t dot = name.find('.');
      const bool has_prefix =
          dot != std::string_view::npos && tensors.contains(name.substr(dot + 1));
      fail(quote(name), " matches no parameter of the module",
           has_prefix ? "; try .strip_prefix = " + quote(name.substr(0, dot + 1)) : "");
    }
    group.parameters.push_back(
        {tensors[name].as<at::Tensor>(), parameter.label(), parameter.state});
  }
  return group;
}

std::vector<MatchedGroup> by_name(const torch::optim::Optimizer& optimizer,
                                  const std::vector<SavedGroup>& saved,
                                  const torch::nn::Module& module, std::string_view strip_prefix) {
  Dict tensors;
  Dict names;
  for (const auto& parameter : module.named_parameters()) {
    tensors.set(parameter.key(), parameter.value());
    if (!names.contains(parameter.value())) names.set(parameter.value(), parameter.key());
  }
  const ParameterGroups distinct = distinct_parameters(optimizer);
  Dict unmatched;  // From a tensor to its group.
  for (std::size_t g = 0; g < distinct.size(); ++g) {
    for (const at::Tensor& tensor : distinct[g]) unmatched.set(tensor, g);
  }

  std::vector<std::optional<MatchedGroup>> placed(distinct.size());
  std::vector<MatchedGroup> empty;
  for (const SavedGroup& each : saved) {
    MatchedGroup group = named_group(each, tensors, strip_prefix);
    std::optional<std::size_t> place;
    for (const MatchedParameter& parameter : group.parameters) {
      const std::optional<Value> own = unmatched.get(parameter.tensor);
      if (!own)
        fail(parameter.label,
             " is not in the optimiser, or is tied to another that the state has too");
      if (!place) place = own->as<std::size_t>();
      if (place != own->as<std::size_t>() || placed[*place]) {
        fail(parameter.label, " is in a group with other parameters than in the optimiser");
      }
      unmatched.erase(parameter.tensor);
    }
    if (place) {
      placed[*place] = std::move(group);
    } else {
      empty.push_back(std::move(group));
    }
  }
  if (!unmatched.empty()) {
    const std::optional<Value> name = names.get(unmatched.begin()->first);
    fail("it has nothing for ",
         name ? describe(*name) : "a parameter of the optimiser that is not in the module");
  }
  std::vector<MatchedGroup> matched;
  matched.reserve(placed.size());
  auto next_empty = empty.begin();
  for (std::optional<MatchedGroup>& group : placed)
    matched.push_back(std::move(group ? *group : *next_empty++));
  return matched;
}

}  // namespace

ParameterGroups distinct_parameters(const torch::optim::Optimizer& optimizer) {
  ParameterGroups groups;
  Dict seen;
  for (const torch::optim::OptimizerParamGroup& group : optimizer.param_groups()) {
    groups.emplace_back();
    for (const at::Tensor& parameter : group.params()) {
      if (!seen.contains(parameter)) groups.back().push_back(parameter);
      seen.set(parameter, {});
    }
  }
  return groups;
}

std::vector<MatchedGroup> match_groups(const torch::optim::Optimizer& optimizer, const Value& saved,
                                       const torch::nn::Module* module,
                                       std::string_view strip_prefix) {
  const std::vector<SavedGroup> groups = saved_groups(saved);
  if (groups.size() != optimizer.param_groups().size()) {
    fail("it has ", groups.size(), " parameter groups, but the optimiser has ",
         optimizer.param_groups().size());
  }
  if (module != nullptr && has_names(groups))
    return by_name(optimizer, groups, *module, strip_prefix);
  std::vector<MatchedGroup> matched = by_position(optimizer, groups);
  if (has_names(groups)) refuse_lookalikes(matched);
  return matched;
}

}  // namespace hodcart::detail
