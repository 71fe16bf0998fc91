#include "losses.hpp"

#include <boost/unordered/unordered_flat_set.hpp>
#include <hodcart/detail/contents.hpp>
#include <hodcart/detail/graph.hpp>

#include "key_path.hpp"
#include "tensor_data.hpp"
#include "text.hpp"

namespace hodcart::detail {
namespace {

using Kind = Value::Kind;

bool is_loss(const Detail& detail, bool keeps_objects) {
  std::string_view key = detail.name;
  key.remove_prefix(detail.owner_name.empty() ? 0 : detail.owner_name.size() + 1);
  if (detail.owner.kind() == Kind::object) {
    // A buffer that has no name is one that its module declared not to be state.
    return !keeps_objects && has_elements(detail.value) && !key.starts_with("_buffers.");
  }
  if (key.starts_with("<keys>")) return !keeps_objects && has_elements(detail.value);
  if (has_elements(detail.value)) return true;
  if (detail.owner.kind() == Kind::dict) {
    return !key.starts_with("_metadata") && !key.starts_with(metadata_key);
  }
  // Libraries mark tensors with private flags, which are bookkeeping as requires_grad is.
  return key != "<class>" && !(key.starts_with('_') && detail.value.kind() <= Kind::boolean);
}

// Most values are containers of tensors and no more.
bool may_have_details(const Value& root) {
  bool may = false;
  for_each_reachable(root, [&](const Value& value) {
    may = may || value.kind() == Kind::object || has_extras(value);
    if (may || value.kind() != Kind::dict) return;
    const auto dict = value.as<Dict>();
    may = !ordered_dict_parts(dict).attributes.is_none() ||
          std::ranges::any_of(dict,
                              [](const auto& entry) { return entry.first.kind() >= Kind::tensor; });
  });
  return may;
}

}  // namespace

void refuse_losses(const Value& root, std::string_view format, bool keeps_objects) {
  if (!may_have_details(root)) return;
  for (const Detail& detail : details_in(root)) {
    if (!is_loss(detail, keeps_objects)) continue;
    refuse_key(detail.name, "is ", describe(detail.value), " that is attached to ",
               describe(detail.owner.kind()), ", and ", format,
               " has no place for it; tensors_only leaves it out");
  }
}

void check_dense(std::string_view name, const at::Tensor& tensor, std::string_view reason) {
  if (const char* why_not = why_not_dense(tensor)) refuse_key(name, why_not, reason);
  if (const char* why_not = why_not_readable(tensor.sizes())) refuse_key(name, why_not);
  if (!lies_inside(tensor)) refuse_key(name, "reaches past its storage");
}

std::vector<std::pair<std::string, at::Tensor>> dense_tensors(const Value& root,
                                                              std::string_view format) {
  const std::string only = concat(", but ", format, " holds only named, dense tensors");
  std::vector<std::pair<std::string, at::Tensor>> tensors;
  boost::unordered_flat_set<std::string> names;
  if (!children(root)) refuse_key("", "is ", describe(root.kind()), " with no name", only);
  for_each_leaf(root, {}, [&](const std::string& name, const Value& leaf, Met met) {
    // A layer without parameters has no name in a state_dict either.
    if (met == Met::empty &&
        (leaf.kind() == Kind::object || identity_of(leaf) == identity_of(root)))
      return;
    if (met == Met::repeated) refuse_key(name, "holds itself", only);
    if (leaf.kind() != Kind::tensor) {
      refuse_key(name, met == Met::empty ? "is empty" : "is " + describe(leaf), only);
    }
    check_dense(name, held_tensor(leaf), only);
    if (!is_utf8(name)) refuse_key(name, "is a name that is not UTF-8");
    if (!names.insert(name).second) refuse_key(name, "would be the name of two things");
    tensors.emplace_back(name, leaf.as<at::Tensor>());
  });
  refuse_losses(root, format);
  return tensors;
}

Value named_tensors(const Value& root) {
  if (root.kind() == Kind::tensor) return root.as<at::Tensor>();
  for (const Detail& detail : details_in(root)) {
    if (detail.value.kind() == Kind::tensor && held_tensor(detail.value).is_quantized()) {
      refuse_key(detail.name,
                 "is a quantized weight that only its layer's code can name; save the "
                 "model's state_dict() from Python");
    }
  }
  Dict tensors;
  for_each_leaf(root, {}, [&](const std::string& name, const Value& leaf, Met /*met*/) {
    if (leaf.kind() != Kind::tensor) return;
    if (tensors.contains(name)) refuse_key(name, "would be the name of two things");
    tensors.set(name, leaf.as<at::Tensor>());
  });
  if (tensors.empty()) fail("it has no named tensors");
  const Value metadata = attribute_of(root, metadata_key);
  if (!metadata.is_none()) set_attribute(tensors, metadata_key, metadata);
  return tensors;
}

}  // namespace hodcart::detail
