#include <torch/nn/module.h>

#include <boost/algorithm/string/replace.hpp>
#include <hodcart/detail/nodes.hpp>
#include <hodcart/params.hpp>

#include "about.hpp"
#include "formats.hpp"
#include "key_path.hpp"
#include "state/assignment.hpp"

namespace hodcart {
namespace {

using detail::Assignment;
using detail::concat;
using detail::quote;
using Kind = Value::Kind;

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

Dict by_dotted_name(const Value& state, std::string_view prefix, const Dict& wanted) {
  if (!detail::children(state)) {
    detail::fail("expected a state_dict or a list of tensors, not ",
                 detail::describe(state.kind()));
  }
  Dict flat;
  detail::for_each_leaf(state, {}, [&](std::string name, const Value& leaf, detail::Met met) {
    if (met == detail::Met::empty) return;
    // tch-rs writes "|" for each dot.
    const std::string dotted = boost::replace_all_copy(name, "|", ".");
    const auto stripped = [&](const std::string& whole) {
      return whole.substr(whole.starts_with(prefix) ? prefix.size() : 0);
    };
    name = stripped(!wanted.contains(stripped(name)) && wanted.contains(stripped(dotted)) ? dotted
                                                                                          : name);
    if (flat.contains(name)) detail::fail("two entries have the name ", quote(name));
    flat.set(name, leaf);
  });
  return flat;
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

bool is_batch_counter(std::string_view name) {
  return name == "num_batches_tracked" || name.ends_with(".num_batches_tracked");
}

// As in Python, it may be missing unless the state says that its layer was new enough to have one.
bool predates_batch_counter(const Value& state, const std::string& name) {
  const Value versions = detail::attribute_of(state, "_metadata");
  const std::string layer =
      name.substr(0, name.rfind('.') == std::string::npos ? 0 : name.rfind('.'));
  if (versions.kind() != Kind::dict) return true;
  const Value entry = versions.as<Dict>().get(layer).value_or(Value());
  if (entry.kind() != Kind::dict) return true;
  const Value version = entry.as<Dict>().get("version").value_or(Value());
  return version.kind() != Kind::integer || version.as<std::int64_t>() < 2;
}

// libtorch's `to(kHalf)` casts the counter along with the weights, and it then stops counting.
at::Tensor as_batch_counter(const at::Tensor& source, const at::Tensor& target) {
  if (detail::why_not_dense(source) != nullptr || source.is_complex() ||
      source.dtype() == target.dtype())
    return source;
  constexpr double largest_half = 65504;
  const bool is_half = source.scalar_type() == at::kHalf || target.scalar_type() == at::kHalf;
  if (!is_half && !target.is_floating_point()) return source;
  return (is_half ? source.to(at::kDouble).clamp_max(largest_half) : source)
      .to(target.scalar_type());
}

/// A report, and the same in words.
class Findings {
 public:
  void note(std::vector<std::string> ParamsReport::* list, const std::string& name,
            std::string_view problem) {
    (report.*list).push_back(name);
    problems_ += concat("\n  ", quote(name), ' ', problem);
  }

  void refuse_any(std::string_view advice) const {
    if (!problems_.empty())
      detail::fail("the state does not fit the module:", problems_, prefix_hint(), advice);
  }

  ParamsReport report;

 private:
  [[nodiscard]] std::string prefix_hint() const {
    if (report.missing.empty()) return "";
    const std::string suffix = '.' + report.missing.front();
    for (const std::string& name : report.unexpected) {
      if (name == report.missing.front() + "._local_tensor") {
        return "\nthat is one rank's part of a DTensor; save its full_tensor() from Python";
      }
      if (!name.ends_with(suffix)) continue;
      return "\ntry .strip_prefix = " + quote(name.substr(0, name.size() - suffix.size() + 1));
    }
    return "";
  }

  std::string problems_;
};

std::vector<Assignment> assignments_that_fit(const Dict& wanted, const Dict& given,
                                             Findings& findings) {
  std::vector<Assignment> each_alone;
  for (const auto& [key, member] : wanted) {
    const std::optional<Value> saved = given.get(key);
    if (!saved) continue;
    const auto name = key.as<std::string>();
    if (saved->kind() != Kind::tensor) {
      findings.note(&ParamsReport::misshapen, name,
                    concat("is ", detail::describe(*saved), ", not a tensor"));
      continue;
    }
    Assignment next{name, member.as<at::Tensor>(), saved->as<at::Tensor>()};
    if (is_batch_counter(name)) next.source = as_batch_counter(next.source, next.target);
    // Before PyTorch 0.4, a scalar had the shape [1].
    if (detail::why_not_dense(next.source) == nullptr && next.target.dim() == 0 &&
        next.source.sizes() == at::IntArrayRef{1}) {
      next.source = next.source.detach()[0];
    }
    if (const auto problem = detail::why_not_assignable(next.source, next.target)) {
      findings.note(&ParamsReport::misshapen, name, *problem);
    } else {
      each_alone.push_back(std::move(next));
    }
  }
  const auto conflicts = detail::conflicts_among(each_alone);
  std::vector<Assignment> together;
  for (std::size_t i = 0; i < each_alone.size(); ++i) {
    if (conflicts[i]) {
      findings.note(&ParamsReport::misshapen, each_alone[i].name, *conflicts[i]);
    } else {
      together.push_back(std::move(each_alone[i]));
    }
  }
  return together;
}

// A tied weight needs to be saved under only one of its names.
void note_missing(const Dict& wanted, const Dict& given, const std::vector<Assignment>& assignments,
                  const Value& state, const std::string& prefix, Findings& findings) {
  const auto memory_key = [](const at::Tensor& tensor) -> Value {
    return tensor.has_storage() ? Value(tensor.storage()) : Value(tensor);
  };
  std::multimap<const void*, const at::Tensor*> written;
  for (const Assignment& each : assignments) {
    written.emplace(detail::Access::identity(memory_key(each.target)), &each.target);
  }
  for (const auto& [key, member] : wanted) {
    if (given.contains(key)) continue;
    const auto name = key.as<std::string>();
    const auto target = member.as<at::Tensor>();
    const auto [first, last] = written.equal_range(detail::Access::identity(memory_key(target)));
    if (std::any_of(first, last,
                    [&](const auto& entry) { return detail::covers(*entry.second, target); }))
      continue;
    if (is_batch_counter(name) && predates_batch_counter(state, prefix + name)) continue;
    findings.note(&ParamsReport::missing, name, "is missing");
  }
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
  Dict given = by_dotted_name(state, options.strip_prefix, wanted);
  const bool is_by_position = is_list(given) && !wanted.contains("0");
  if (is_by_position) given = named_by_position(module, wanted, given);

  Findings findings;
  std::vector<Assignment> assignments = assignments_that_fit(wanted, given, findings);
  note_missing(wanted, given, assignments, state, options.strip_prefix, findings);
  for (const auto& [name, value] : given) {
    if (!wanted.contains(name))
      findings.note(&ParamsReport::unexpected, name.as<std::string>(), "is unexpected");
  }
  if (options.strict) {
    findings.refuse_any(
        is_by_position && !findings.report.missing.empty()
            ? "\na list of parameters has no buffers; .strict = false leaves them as they are"
            : "");
  }
  detail::assign_all(std::move(assignments));
  return findings.report;
}

void save_params(const torch::nn::Module& module, const std::filesystem::path& path,
                 const SaveOptions& options) {
  if (options.format != Format::torchscript) return save(state_dict(module), path, options);
  detail::save_script(tree_of(module), members_of(module), path, options);
}

ParamsReport load_params(torch::nn::Module& module, const std::filesystem::path& path,
                         const LoadParamsOptions& options) {
  const Value state = load(path, {.device = at::kCPU});
  return detail::about(path, [&] { return load_state_dict(module, state, options); });
}

}  // namespace hodcart
