#include "state/sharded_load.hpp"

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/nodes.hpp>
#include <set>

#include "state/fitting.hpp"
#include "state/saved_names.hpp"

namespace hodcart::detail {
namespace {

/// Goes through the shards three times: for their names, to check them, and to copy them in.
class ShardedLoad {
 public:
  ShardedLoad(const Dict& wanted, const ModelFolder& folder, const LoadParamsOptions& options)
      : folder_(folder),
        options_(options),
        wanted_(wanted),
        names_(options, wanted_),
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
      const Value outline = folder_.read_shard(shard, {}, Reading::outline).value;
      const Value versions = attribute_of(outline, "_metadata");
      if (!versions.is_none()) set_attribute(versions_, "_metadata", versions);
      members_.emplace_back();
      for (const auto& [name, leaf] : names_.flattened(outline)) {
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
    const StandIns stand_ins(planned);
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
  Dict to_check(std::size_t shard, const StandIns& stand_ins) {
    held_.reset();
    if (const Contents outline = folder_.read_shard(shard, {}, Reading::outline);
        outline.format == Format::safetensors) {
      const Dict saved = names_.flattened(outline.value);
      const auto needs_values = [&](const Dict::Entry& member) {
        return stand_ins.is_needed(member.first.as<std::string>()) ||
               depends_on_values(saved[member.first].as<at::Tensor>(),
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
          folder_.read_shard(shard, {.device = at::kCPU}, Reading::borrowed, &scratch_).value;
      held_.emplace(shard, names_.flattened(saved));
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
        assign_all(std::move(assignments));
      }
    } catch (...) {
      if (!has_begun) throw;
      fail_as(kind_of(std::current_exception()), describe(std::current_exception()),
              "; the module is partly loaded");
    }
  }

  const ModelFolder& folder_;
  const LoadParamsOptions& options_;
  Dict wanted_;
  SavedNames names_;
  Scratch scratch_;
  Dict given_;                 // The shard of each name.
  std::vector<Dict> members_;  // For each shard, the part of `wanted_` that it has.
  Dict versions_;              // Empty, with the layers' versions as a state_dict has them.
  std::optional<std::pair<std::size_t, Dict>> held_;
  Findings findings_;
};

}  // namespace

ParamsReport load_shards(const Dict& wanted, const ModelFolder& folder,
                         const LoadParamsOptions& options) {
  return ShardedLoad(wanted, folder, options).run();
}

}  // namespace hodcart::detail
