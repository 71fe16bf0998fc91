#include <torch/nn/module.h>

#include <boost/algorithm/string/replace.hpp>
#include <hodcart/detail/nodes.hpp>
#include <hodcart/params.hpp>
#include <set>

#include "about.hpp"
#include "folder/model_folder.hpp"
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

void add_once(Dict& flat, const std::string& name, const Value& leaf) {
  if (flat.contains(name)) detail::fail("two entries have the name ", quote(name));
  flat.set(name, leaf);
}

/// From saved names to the module's. The user's function hears of each name once.
class Naming {
 public:
  Naming(const LoadParamsOptions& options, const Dict& wanted)
      : options_(options), wanted_(wanted) {}

  /// The leaves of a state, by the module's names.
  Dict flattened(const Value& state) {
    if (!detail::children(state)) {
      detail::fail("expected a state_dict or a list of tensors, not ",
                   detail::describe(state.kind()));
    }
    Dict flat;
    detail::for_each_leaf(state, {},
                          [&](const std::string& saved, const Value& leaf, detail::Met met) {
                            if (met == detail::Met::empty) return;
                            const std::string name = name_for(saved);
                            if (!name.empty() || !options_.rename) add_once(flat, name, leaf);
                          });
    return flat;
  }

 private:
  // tch-rs writes "|" for each dot.
  std::string name_for(const std::string& saved) {
    std::string name = renamed(saved);
    if (wanted_.contains(name)) return name;
    std::string dotted = renamed(boost::replace_all_copy(saved, "|", "."));
    return wanted_.contains(dotted) ? dotted : name;
  }

  std::string renamed(const std::string& saved) {
    const std::string& prefix = options_.strip_prefix;
    std::string name = saved.substr(saved.starts_with(prefix) ? prefix.size() : 0);
    if (!options_.rename) return name;
    if (!renamed_.contains(name)) renamed_.set(name, options_.rename(name));
    return renamed_[name].as<std::string>();
  }

  const LoadParamsOptions& options_;
  Dict wanted_;
  Dict renamed_;
};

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

at::Tensor adapted(const std::string& name, at::Tensor source, const at::Tensor& target) {
  if (is_batch_counter(name)) source = as_batch_counter(source, target);
  // Before PyTorch 0.4, a scalar had the shape [1].
  const bool is_old_scalar = detail::why_not_dense(source) == nullptr && target.dim() == 0 &&
                             source.sizes() == at::IntArrayRef{1};
  return is_old_scalar ? source.detach()[0] : source;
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

std::vector<Assignment> fitting_alone(const Dict& wanted, const Dict& given, Findings& findings) {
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
    const auto target = member.as<at::Tensor>();
    Assignment next{name, target, adapted(name, saved->as<at::Tensor>(), target)};
    if (const auto problem = detail::why_not_assignable(next.source, next.target)) {
      findings.note(&ParamsReport::misshapen, name, *problem);
    } else {
      each_alone.push_back(std::move(next));
    }
  }
  return each_alone;
}

std::vector<Assignment> fitting_together(std::vector<Assignment> each_alone, Findings& findings) {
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
    written.emplace(detail::identity_of(memory_key(each.target)), &each.target);
  }
  for (const auto& [key, member] : wanted) {
    if (given.contains(key)) continue;
    const auto name = key.as<std::string>();
    const auto target = member.as<at::Tensor>();
    const auto [first, last] = written.equal_range(detail::identity_of(memory_key(target)));
    if (std::any_of(first, last,
                    [&](const auto& entry) { return detail::covers(*entry.second, target); }))
      continue;
    if (is_batch_counter(name) && predates_batch_counter(state, prefix + name)) continue;
    findings.note(&ParamsReport::missing, name, "is missing");
  }
}

void note_unexpected(const Dict& wanted, const Dict& given, Findings& findings) {
  for (const auto& [name, value] : given) {
    if (!wanted.contains(name))
      findings.note(&ParamsReport::unexpected, name.as<std::string>(), "is unexpected");
  }
}

/// Goes through the shards three times, with the data of one in memory at most: for their names,
/// to check them, and to copy them in.
class ShardedLoad {
 public:
  ShardedLoad(const torch::nn::Module& module, const detail::ModelFolder& folder,
              const LoadParamsOptions& options)
      : folder_(folder),
        options_(options),
        wanted_(members_of(module)),
        naming_(options, wanted_),
        scratch_(folder.largest_shard_bytes()) {}

  ParamsReport run() {
    gather_names();
    const std::vector<Assignment> fitting = check_shards();
    note_missing(wanted_, given_, fitting, versions_, options_.strip_prefix, findings_);
    note_unexpected(wanted_, given_, findings_);
    if (options_.strict) findings_.refuse_any("");
    folder_.check_unchanged();
    copy_in(fitting);
    return findings_.report;
  }

 private:
  void gather_names() {
    for (std::size_t shard = 0; shard < folder_.shards(); ++shard) {
      const Value outline = folder_.read_shard(shard, {}, /*is_outline=*/true).value;
      const Value versions = detail::attribute_of(outline, "_metadata");
      if (!versions.is_none()) detail::set_attribute(versions_, "_metadata", versions);
      members_.emplace_back();
      for (const auto& [name, leaf] : naming_.flattened(outline)) {
        add_once(given_, name.as<std::string>(), shard);
        if (const auto member = wanted_.get(name)) members_.back().set(name, *member);
      }
    }
  }

  /// The assignments that will be made, without their sources.
  std::vector<Assignment> check_shards() {
    std::vector<Assignment> planned;
    for (const auto& [name, member] : wanted_) {
      if (given_.contains(name))
        planned.push_back({name.as<std::string>(), member.as<at::Tensor>(), {}});
    }
    const detail::StandIns stand_ins(planned);
    std::map<std::string, Assignment> shared;
    for (std::size_t shard = 0; shard < folder_.shards(); ++shard) {
      if (members_[shard].empty()) continue;
      for (const Assignment& each :
           fitting_alone(members_[shard], to_check(shard, stand_ins), findings_)) {
        if (stand_ins.is_needed(each.name)) shared.emplace(each.name, stand_ins.of(each));
      }
    }
    std::vector<Assignment> in_order;
    for (const Assignment& each : planned) {
      if (auto found = shared.extract(each.name)) in_order.push_back(std::move(found.mapped()));
    }
    fitting_together(std::move(in_order), findings_);
    const std::vector<std::string>& misshapen = findings_.report.misshapen;
    const std::set<std::string> refused(misshapen.begin(), misshapen.end());
    std::erase_if(planned, [&](const Assignment& each) { return refused.contains(each.name); });
    return planned;
  }

  // A safetensors file has no checksums, so its header often says all that there is to check.
  Dict to_check(std::size_t shard, const detail::StandIns& stand_ins) {
    held_.reset();
    if (const detail::Contents outline = folder_.read_shard(shard, {}, /*is_outline=*/true);
        outline.format == Format::safetensors) {
      const Dict saved = naming_.flattened(outline.value);
      const auto needs_values = [&](const Dict::Entry& member) {
        return stand_ins.is_needed(member.first.as<std::string>()) ||
               detail::depends_on_values(saved[member.first].as<at::Tensor>(),
                                         member.second.as<at::Tensor>());
      };
      if (std::ranges::none_of(members_[shard], needs_values)) return saved;
    }
    return read(shard);
  }

  Dict read(std::size_t shard) {
    if (!held_ || held_->first != shard) {
      held_.reset();
      const Value saved =
          folder_.read_shard(shard, {.device = at::kCPU}, /*is_outline=*/false, &scratch_).value;
      held_.emplace(shard, naming_.flattened(saved));
    }
    return held_->second;
  }

  // From the last shard, which the checks may have left in memory.
  void copy_in(const std::vector<Assignment>& fitting) {
    std::map<std::size_t, std::vector<Assignment>, std::greater<>> by_shard;
    for (const Assignment& each : fitting)
      by_shard[given_[each.name].as<std::size_t>()].push_back(each);
    bool has_begun = false;
    try {
      for (auto& [shard, assignments] : by_shard) {
        const Dict saved = read(shard);
        for (Assignment& each : assignments) {
          each.source = adapted(each.name, saved[each.name].as<at::Tensor>(), each.target);
        }
        has_begun = true;
        detail::assign_all(std::move(assignments));
      }
    } catch (...) {
      if (!has_begun) throw;
      detail::fail(detail::describe(std::current_exception()), "; the module is partly loaded");
    }
  }

  const detail::ModelFolder& folder_;
  const LoadParamsOptions& options_;
  Dict wanted_;
  Naming naming_;
  detail::Scratch scratch_;
  Dict given_;                 // The shard of each name.
  std::vector<Dict> members_;  // For each shard, the part of `wanted_` that it has.
  Dict versions_;              // Empty, with the layers' versions as a state_dict has them.
  std::optional<std::pair<std::size_t, Dict>> held_;
  Findings findings_;
};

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
  Dict given = Naming(options, wanted).flattened(state);
  const bool is_by_position = is_list(given) && !wanted.contains("0");
  if (is_by_position) given = named_by_position(module, wanted, given);

  Findings findings;
  std::vector<Assignment> assignments =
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

void save_params(const torch::nn::Module& module, const std::filesystem::path& path,
                 const SaveOptions& options) {
  if (options.format != Format::torchscript) return save(state_dict(module), path, options);
  detail::save_script(tree_of(module), members_of(module), path, options);
}

ParamsReport load_params(torch::nn::Module& module, const std::filesystem::path& path,
                         const LoadParamsOptions& options) {
  return detail::about(path, [&] {
    const LoadOptions on_cpu{.device = at::kCPU};
    if (!detail::is_model_folder(path)) {
      return load_state_dict(
          module, detail::read_one_file(path, on_cpu, /*is_outline=*/false).value, options);
    }
    const detail::ModelFolder folder(path);
    if (folder.shards() > 1) return ShardedLoad(module, folder, options).run();
    return load_state_dict(module, folder.read_all(on_cpu, /*is_outline=*/false).value, options);
  });
}

}  // namespace hodcart
