#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <deque>
#include <hodcart/detail/nodes.hpp>

namespace hodcart::detail {

using Identities = boost::unordered_flat_set<const void*>;

/// Calls `visit` on each value that a container holds directly. Those of a Hash or Vec are
/// snapshots.
template <class Visit>
void for_each_part(const Value& container, Visit visit) {
  using Kind = Value::Kind;
  const auto visit_entries = [&](const auto& entries) {
    for (const auto& [key, element] : entries) {
      visit(key);
      visit(element);
    }
  };
  if (container.kind() == Kind::dict) {
    visit_entries(container.as<Dict>());
    visit(ordered_dict_parts(container.as<Dict>()).attributes);
  } else if (container.kind() == Kind::hash) {
    visit_entries(container.as<Hash>().items());
  } else if (container.kind() == Kind::vec) {
    for (const Value& element : container.as<Vec>().items()) visit(element);
  } else if (container.kind() == Kind::object) {
    for (const Value* part : Access::node<ObjectNode>(container).parts()) visit(*part);
  } else if (container.kind() == Kind::list || container.kind() == Kind::tuple) {
    for (const Value& element : elements_of(container)) visit(element);
  }
}

/// The containers that a reader has made. Those that it does not keep are emptied, because cycles
/// among them would leak.
class Unfinished {
 public:
  Unfinished() = default;
  Unfinished(const Unfinished&) = delete;
  Unfinished& operator=(const Unfinished&) = delete;
  ~Unfinished();

  Value add(Value container) { return made_.emplace_back(std::move(container)); }
  /// Adds every container that `root` leads to.
  Value add_all(Value root);
  /// Keeps what `root` leads to.
  void keep(const Value& root);
  void keep(const Identities& reached);
  void keep_all() { made_.clear(); }

 private:
  std::deque<Value> made_;
};

}  // namespace hodcart::detail
