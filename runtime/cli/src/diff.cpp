#include <ATen/Parallel.h>

#include <hodcart/detail/deferred.hpp>
#include <hodcart/detail/numpy.hpp>
#include <set>

#include "commands.hpp"
#include "element_errors.hpp"
#include "leaves.hpp"
#include "reading.hpp"

namespace hodcart::cli {
namespace {

using detail::concat;
using detail::describe;
using Kind = Value::Kind;
using Difference = std::optional<std::string>;

at::Tensor flat_elements(const at::Tensor& tensor) {
  const at::Tensor dense = tensor.is_quantized() ? tensor.dequantize() : tensor.detach().to_dense();
  const at::Tensor packed = dense.resolve_conj().resolve_neg().contiguous();
  return packed.as_strided({packed.numel()}, {1});
}

Difference compare_tensors(const at::Tensor& first, const at::Tensor& second, Pool& pool) {
  if (first.sizes() != second.sizes())
    return concat("shape ", first.sizes(), " against ", second.sizes());
  std::string text;
  if (first.dtype() != second.dtype()) {
    text = concat(detail::dtype_name(first.scalar_type()), " against ",
                  detail::dtype_name(second.scalar_type()));
  }
  if (first.is_meta() != second.is_meta()) return "only one has data";
  if (!first.is_meta()) {
    const at::Tensor a = flat_elements(detail::with_data(first));
    const at::Tensor b = flat_elements(detail::with_data(second));
    ElementErrors errors;
    try {
      errors = element_errors(a, b, pool);
    } catch (const c10::NotImplementedError&) {
      return "the bits differ";  // A dtype without arithmetic.
    }
    if (errors.count > 0) {
      text += fmt::format("{}{} of {} elements differ, largest error {:.6g}",
                          text.empty() ? "" : "; ", errors.count, a.numel(), errors.largest);
    }
  }
  return text.empty() ? Difference() : text;
}

bool is_number(const Value& value) {
  return value.kind() == Kind::integer || value.kind() == Kind::real;
}

bool is_same_plain_value(const Value& a, const Value& b) {
  if (a.kind() >= Kind::list && a.kind() <= Kind::vec) {
    if (b.kind() < Kind::list || b.kind() > Kind::vec) return false;
    const detail::Named ours = *detail::children(a);
    return std::ranges::equal(ours, *detail::children(b), [](const auto& x, const auto& y) {
      return is_same_plain_value(x.second, y.second);
    });
  }
  if (is_number(a) && is_number(b)) return Dict{{a, true}}.contains(b);
  if (a.kind() != b.kind()) return false;
  const auto bytes = [](const Value& value) {
    const bool is_lua = value.kind() == Kind::object &&
                        detail::object_node(value).form == detail::ObjectNode::Form::lua_function;
    return serialize(value, {.format = is_lua ? Format::t7 : Format::torch});
  };
  return bytes(a) == bytes(b);
}

Difference compare(const Value& a, const Value& b, Pool& pool) {
  if (has_elements(a) && has_elements(b)) return compare_tensors(tensor_in(a), tensor_in(b), pool);
  if (is_same_plain_value(detail::plain(a), detail::plain(b))) return std::nullopt;
  const bool is_code = a.kind() == Kind::string && detail::held_text(a).starts_with("  ") &&
                       detail::held_text(a).ends_with('\n');
  return is_code || describe(a) == describe(b) ? "the contents differ"
                                               : concat(describe(a), " against ", describe(b));
}

/// One file's side of a comparison.
class Side {
 public:
  explicit Side(const std::string& path)
      : path_(path),
        contents_(read_file(path, detail::Reading::borrowed)),
        details_(detail::details_in(contents_.value)) {
    for (const detail::Detail& found : details_)
      owners_.emplace(found.owner_name, found.owner.kind());
  }

  /// A model and its state_dict are equal, so settings and code count only where both sides can
  /// have them. Every tensor counts.
  [[nodiscard]] detail::Named leaves_against(const Side& other) const {
    detail::Named leaves = leaves_of(contents_.value);
    const Format format = contents_.format;
    const bool is_like_for_like = format == other.contents_.format &&
                                  (format == Format::safetensors || format == Format::torchscript);
    for (const detail::Detail& found : details_) {
      const bool is_of_root = found.owner_name.empty() && found.owner.kind() == Kind::dict;
      const bool both_have_owner = other.owners_.contains({found.owner_name, found.owner.kind()});
      if (has_elements(found.value) || found.owner.kind() == Kind::tensor || both_have_owner ||
          (is_of_root && is_like_for_like)) {
        leaves.emplace_back(found.name, found.value);
      }
    }
    if (!other.contents_.script.empty())
      leaves.insert(leaves.end(), contents_.script.begin(), contents_.script.end());
    check_expansion(path_, contents_, dense_bytes(leaves));
    return leaves;
  }

 private:
  std::string path_;
  detail::Contents contents_;
  std::vector<detail::Detail> details_;
  std::set<std::pair<std::string, Kind>> owners_;
};

}  // namespace

bool diff(const std::string& first, const std::string& second) {
  const Side first_side(first);
  const Side second_side(second);
  const detail::Named ours = first_side.leaves_against(second_side);
  // Two keys can have one name, as 1 and "1" do. They are paired in order.
  std::multimap<std::string, Value> theirs;
  for (auto& leaf : second_side.leaves_against(first_side)) theirs.insert(std::move(leaf));

  std::ostringstream report;
  report.exceptions(std::ios::badbit);
  const auto note = [&](const std::string& name, const std::string& text) {
    report << (name.empty() ? "the value" : detail::printable(name)) << ": " << text << '\n';
  };
  {
    ProgressLine progress("comparing");
    Pool pool(at::get_num_threads());
    const auto total = static_cast<std::uint64_t>(dense_bytes(ours));
    std::uint64_t done = 0;
    for (const auto& [name, value] : ours) {
      const auto other = theirs.lower_bound(name);
      if (other == theirs.end() || other->first != name) {
        note(name, "only in " + detail::printable(first));
        continue;
      }
      if (const Difference difference = compare(value, other->second, pool))
        note(name, *difference);
      theirs.erase(other);
      if (has_elements(value)) progress(done += dense_bytes(tensor_in(value)), total);
    }
  }
  for (const auto& [name, value] : theirs) note(name, "only in " + detail::printable(second));
  std::cout << report.view();
  return !report.view().empty();
}

}  // namespace hodcart::cli
