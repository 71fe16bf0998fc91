#pragma once

// Values as a graph: walking one, and freeing its cycles.

#include <c10/util/FunctionRef.h>

#include <hodcart/detail/nodes.hpp>
#include <span>

namespace hodcart::detail {

/// A container, or a tensor with extras.
inline bool has_parts(const Value& value) {
  return value.kind() >= Value::Kind::list || has_extras(value);
}

/// Calls `visit` on each value that another holds directly. Those of a Hash or Vec are snapshots.
template <class Visit>
void for_each_part(const Value& whole, Visit visit) {
  using Kind = Value::Kind;
  const auto visit_entries = [&](const auto& entries) {
    for (const auto& [key, element] : entries) {
      visit(key);
      visit(element);
    }
  };
  if (whole.kind() == Kind::dict) {
    visit_entries(whole.as<Dict>());
    visit(ordered_dict_parts(whole.as<Dict>()).attributes);
  } else if (whole.kind() == Kind::hash) {
    visit_entries(whole.as<Hash>().items());
  } else if (whole.kind() == Kind::vec) {
    for (const Value& element : whole.as<Vec>().items()) visit(element);
  } else if (whole.kind() == Kind::object) {
    for (const Value* part : object_node(whole).parts()) visit(*part);
  } else if (whole.kind() == Kind::list || whole.kind() == Kind::tuple) {
    for (const Value& element : elements_of(whole)) visit(element);
  } else if (has_extras(whole)) {
    visit(extras_of(whole));
  }
}

/// Visits `root` and all that it leads to: each container once, and any other value as often as it
/// is held.
void for_each_reachable(const Value& root, c10::function_ref<void(const Value&)> visit);

/// Makes each cycle that the `holders` lead to die with the last Value outside it. No other thread
/// may know these containers yet, and no other Value that points into them may be used afterwards.
/// Containers that are `is_foreign` are neither entered nor changed.
void let_cycles_die(std::span<Value> holders,
                    c10::function_ref<bool(const Value&)> is_foreign = nullptr);

/// Empties a container, to break the cycles of a graph that was never finished.
void empty_container(const Value& container) noexcept;

}  // namespace hodcart::detail
