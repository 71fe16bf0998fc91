// Python's layout: {"state": {id: {...}}, "param_groups": [{"lr": ..., "params": [id, ...]}]}.

#include <torch/nn/module.h>

#include <hodcart/detail/names.hpp>
#include <hodcart/message.hpp>

#include "about.hpp"
#include "state/optimizer_layouts.hpp"
#include "state/optimizer_matching.hpp"

namespace hodcart {
namespace detail {
namespace {

using torch::optim::Optimizer;

/// The keys of each group that libtorch has no field for, such as a scheduler's `initial_lr`.
struct OtherKeys {
  virtual ~OtherKeys() = default;
  std::vector<Dict> of_group;
};

// They ride on the optimiser's defaults. A group's own options must stay where they are, since
// programs keep references to them to set the rate.
template <class Options>
struct DefaultsWithOtherKeys final : Options, OtherKeys {
  explicit DefaultsWithOtherKeys(const Options& defaults) : Options(defaults) {}
};

struct OpenedOptimizer : Optimizer {
  static auto& owned_defaults(Optimizer& optimizer) {
    return optimizer.*&OpenedOptimizer::defaults_;
  }
};

Value deep_copy(const Value& value) {
  return std::get<0>(unpack<Value>(pack(Handoff::copy, value)));
}

Dict other_keys(const Dict& saved, const Dict& known, bool is_by_name) {
  Dict others;
  for (const auto& [key, value] : saved) {
    const std::string name = key_text(key);
    if (known.contains(key) || name == "params" || name == "maximize") continue;
    if (name != "param_names" || !is_by_name) others.set(key, deep_copy(plain(value)));
  }
  return others;
}

List names_of(const std::vector<at::Tensor>& parameters, const Dict& names, std::size_t group) {
  List listed;
  for (const at::Tensor& parameter : parameters) {
    if (!names.contains(parameter)) {
      fail("parameter ", listed.size(), " of the optimiser's group ", group, ", of shape ",
           parameter.sizes(), ", is not in the module, and so has no name");
    }
    listed.push_back(names[parameter]);
  }
  return listed;
}

template <class Layout>
Dict saved_state(const Optimizer& optimizer, const torch::nn::Module* module) {
  Dict names;
  for (const auto& parameter : module != nullptr ? module->named_parameters()
                                                 : torch::OrderedDict<std::string, at::Tensor>()) {
    if (!names.contains(parameter.value())) names.set(parameter.value(), parameter.key());
  }
  const auto* others = dynamic_cast<const OtherKeys*>(&optimizer.defaults());
  Dict states;
  List groups;
  std::int64_t id = 0;
  for (const std::vector<at::Tensor>& parameters : distinct_parameters(optimizer)) {
    const std::size_t g = groups.size();
    List ids;
    for (const at::Tensor& parameter : parameters) {
      const auto found = optimizer.state().find(parameter.unsafeGetTensorImpl());
      if (found != optimizer.state().end()) {
        states.set(id, Layout::state(static_cast<const typename Layout::State&>(*found->second)));
      }
      ids.push_back(id++);
    }
    Dict saved = Layout::group(
        static_cast<const typename Layout::Options&>(optimizer.param_groups()[g].options()));
    saved.set("maximize", false);
    if (others != nullptr && g < others->of_group.size()) {
      for (const auto& [key, value] : others->of_group[g]) saved.set(key, deep_copy(value));
    }
    saved.set("params", ids);
    if (module != nullptr) saved.set("param_names", names_of(parameters, names, g));
    const Value kept_names = saved.get("param_names").value_or(ids);
    if (children(kept_names).value_or(Named()).size() != ids.size()) saved.erase("param_names");
    groups.push_back(saved);
  }
  return {{"state", states}, {"param_groups", groups}};
}

template <class Layout>
auto checked_state(const MatchedParameter& parameter, const typename Layout::Options& options) {
  const Fields saved(parameter.state);
  for (const auto& [key, value] : saved.all()) {
    if (std::ranges::count(Layout::state_keys, key_text(key)) == 0 && !value.is_none()) {
      fail("it has ", describe(key), ", which this optimiser has no place for");
    }
  }
  return Layout::state_from(saved, parameter.tensor, options);
}

template <class Layout>
void restore(Optimizer& optimizer, const std::vector<MatchedGroup>& groups, bool has_module) {
  using Options = typename Layout::Options;
  std::vector<Options> options;
  std::vector<Dict> others;
  std::remove_reference_t<decltype(optimizer.state())> states;
  std::string problems;
  for (const auto& [saved, parameters] : groups) {
    about(concat("its group ", options.size()), [&, &saved = saved] {
      if (Fields(saved).flag("maximize"))
        fail_unsupported("it has maximize=True, which libtorch does not");
      options.push_back(Layout::options_from(Fields(saved)));
    });
    others.push_back(other_keys(saved, Layout::group(options.back()), has_module));
    for (const MatchedParameter& parameter : parameters) {
      try {
        if (auto state = checked_state<Layout>(parameter, options.back())) {
          states[parameter.tensor.unsafeGetTensorImpl()] = std::move(state);
        }
      } catch (const Error& error) {
        problems += concat("\n  parameter ", parameter.label, ": ", error.what());
      }
    }
  }
  if (!problems.empty()) fail("it does not fit the parameters:", problems);

  auto& defaults = OpenedOptimizer::owned_defaults(optimizer);
  if (dynamic_cast<OtherKeys*>(defaults.get()) == nullptr &&
      !std::ranges::all_of(others, &Dict::empty)) {
    defaults =
        std::make_unique<DefaultsWithOtherKeys<Options>>(static_cast<const Options&>(*defaults));
  }
  if (auto* kept = dynamic_cast<OtherKeys*>(defaults.get())) kept->of_group = std::move(others);
  optimizer.state().swap(states);
  for (std::size_t g = 0; g < options.size(); ++g) {
    static_cast<Options&>(optimizer.param_groups()[g].options()) = options[g];
  }
}

Dict optimizer_state(const Optimizer& optimizer, const torch::nn::Module* module) {
  return with_layout(optimizer,
                     [&]<class Layout>(Layout) { return saved_state<Layout>(optimizer, module); });
}

void restore_optimizer(Optimizer& optimizer, const Value& state, const torch::nn::Module* module,
                       std::string_view strip_prefix) {
  const c10::InferenceMode ordinary_tensors(false);
  const at::NoGradGuard no_grad;
  about("cannot load the optimiser's state", [&] {
    with_layout(optimizer, [&]<class Layout>(Layout) {
      restore<Layout>(optimizer, match_groups(optimizer, state, module, strip_prefix),
                      module != nullptr);
    });
  });
}

}  // namespace
}  // namespace detail

Dict state_dict(const torch::optim::Optimizer& optimizer) {
  return detail::optimizer_state(optimizer, nullptr);
}

Dict state_dict(const torch::optim::Optimizer& optimizer, const torch::nn::Module& module) {
  return detail::optimizer_state(optimizer, &module);
}

void load_state_dict(torch::optim::Optimizer& optimizer, const Value& state) {
  detail::restore_optimizer(optimizer, state, nullptr, "");
}

void load_state_dict(torch::optim::Optimizer& optimizer, const Value& state,
                     const torch::nn::Module& module, const LoadOptimizerOptions& options) {
  detail::restore_optimizer(optimizer, state, &module, options.strip_prefix);
}

}  // namespace hodcart
