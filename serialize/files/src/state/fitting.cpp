#include "state/fitting.hpp"

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/nodes.hpp>

#include "formats.hpp"
#include "key_path.hpp"

namespace hodcart::detail {
namespace {

using Kind = Value::Kind;

bool is_batch_counter(std::string_view name) {
  return name == "num_batches_tracked" || name.ends_with(".num_batches_tracked");
}

// As in Python, it may be missing unless the state says that its layer was new enough to have one.
bool predates_batch_counter(const Value& state, const std::string& name) {
  const Value versions = attribute_of(state, "_metadata");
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
  if (why_not_dense(source) != nullptr || source.is_complex() || source.dtype() == target.dtype())
    return source;
  constexpr double largest_half = 65504;
  const bool is_half = source.scalar_type() == at::kHalf || target.scalar_type() == at::kHalf;
  if (!is_half && !target.is_floating_point()) return source;
  return (is_half ? source.to(at::kDouble).clamp_max(largest_half) : source)
      .to(target.scalar_type());
}

}  // namespace

void Findings::note(std::vector<std::string> ParamsReport::* list, const std::string& name,
                    std::string_view problem) {
  (report.*list).push_back(name);
  problems_ += concat("\n  ", quote(name), ' ', problem);
}

void Findings::refuse_any(std::string_view advice) const {
  if (!problems_.empty())
    fail("the state does not fit the module:", problems_, prefix_hint(), advice);
}

std::string Findings::prefix_hint() const {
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

at::Tensor adapted(const std::string& name, at::Tensor source, const at::Tensor& target) {
  if (is_batch_counter(name)) source = as_batch_counter(source, target);
  // Before PyTorch 0.4, a scalar had the shape [1].
  const bool is_old_scalar =
      why_not_dense(source) == nullptr && target.dim() == 0 && source.sizes() == at::IntArrayRef{1};
  return is_old_scalar ? source.detach()[0] : source;
}

std::vector<Assignment> fitting_alone(const Dict& wanted, const Dict& given, Findings& findings) {
  std::vector<Assignment> each_alone;
  for (const auto& [key, member] : wanted) {
    const std::optional<Value> saved = given.get(key);
    if (!saved) continue;
    const auto name = key.as<std::string>();
    if (saved->kind() != Kind::tensor) {
      findings.note(&ParamsReport::misshapen, name,
                    concat("is ", describe(*saved), ", not a tensor"));
      continue;
    }
    const auto target = member.as<at::Tensor>();
    Assignment next{name, target, adapted(name, saved->as<at::Tensor>(), target)};
    if (const auto problem = why_not_assignable(next.source, next.target)) {
      findings.note(&ParamsReport::misshapen, name, *problem);
    } else {
      each_alone.push_back(std::move(next));
    }
  }
  return each_alone;
}

std::vector<Assignment> fitting_together(std::vector<Assignment> each_alone, Findings& findings) {
  const auto conflicts = conflicts_among(each_alone);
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
    written.emplace(identity_of(memory_key(each.target)), &each.target);
  }
  for (const auto& [key, member] : wanted) {
    if (given.contains(key)) continue;
    const auto name = key.as<std::string>();
    const auto target = member.as<at::Tensor>();
    const auto [first, last] = written.equal_range(identity_of(memory_key(target)));
    if (std::any_of(first, last, [&](const auto& entry) { return covers(*entry.second, target); }))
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

}  // namespace hodcart::detail
