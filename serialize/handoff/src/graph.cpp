#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <deque>
#include <hodcart/detail/graph.hpp>

#include "shared_support.hpp"

namespace hodcart::detail {

/// Owns containers that all lead to each other. Links among them own nothing, and every link from
/// outside owns this.
struct Cycle : std::enable_shared_from_this<Cycle> {
  std::vector<std::shared_ptr<void>> members;
};

std::shared_ptr<void> Link::owner_of_cycle() const noexcept {
  return {cycle->weak_from_this().lock(), node.get()};
}

namespace {

using Kind = Value::Kind;

/// Finds the strongly connected components by Tarjan's algorithm, with a stack of its own.
class CycleFinder {
 public:
  explicit CycleFinder(c10::function_ref<bool(const Value&)> is_foreign)
      : is_foreign_(is_foreign) {}

  void add_holder(Value& holder) {
    const std::size_t known = edges_.size();
    add_edge(outside, holder);
    if (edges_.size() > known && nodes_[edges_[known].to].order == unvisited) {
      search_from(edges_[known].to);
    }
  }

  /// It allocates nothing, so a graph is never left half changed.
  void relink() noexcept {
    for (const Edge& edge : edges_) {
      const std::shared_ptr<Cycle>& cycle = nodes_[edge.to].cycle;
      if (!cycle) continue;
      const bool is_inner = edge.from != outside && nodes_[edge.from].cycle == cycle;
      edge.link->node = {is_inner ? nullptr : cycle, edge.link->node.get()};
      edge.link->cycle = is_inner ? cycle.get() : nullptr;
    }
  }

 private:
  static constexpr std::size_t outside = -1;
  static constexpr std::size_t unvisited = -1;

  struct Edge {
    std::size_t from;
    std::size_t to;
    Link* link;
  };
  struct Node {
    Value container;
    std::size_t order = unvisited;
    std::size_t earliest_reached = 0;
    std::size_t next_edge = 0;
    std::size_t end_edge = 0;
    bool is_undecided = false;
    bool holds_itself = false;
    std::shared_ptr<Cycle> cycle{};
  };

  void add_edge(std::size_t from, Value& value) {
    Link* link = link_of(value);
    if (link == nullptr) return;
    Value container = value.kind() == Kind::tensor ? extras_of(value) : value;
    if (is_foreign_ && is_foreign_(container)) return;
    const auto [place, is_new] = indices_.try_emplace(link->node.get(), nodes_.size());
    if (is_new) nodes_.push_back({std::move(container)});
    edges_.push_back({from, place->second, link});
  }

  void open(std::size_t index) {
    Node& node = nodes_[index];
    node.order = node.earliest_reached = opened_++;
    node.is_undecided = true;
    undecided_.push_back(index);
    node.next_edge = edges_.size();
    const auto add = [&](const Value& part) { add_edge(index, const_cast<Value&>(part)); };
    if (node.container.kind() == Kind::hash) {
      for_each_stored(node.container.as<Hash>(), add);
    } else if (node.container.kind() == Kind::vec) {
      for_each_stored(node.container.as<Vec>(), add);
    } else {
      for_each_part(node.container, add);
    }
    node.end_edge = edges_.size();
  }

  void search_from(std::size_t root) {
    open(root);
    for (std::vector<std::size_t> path{root}; !path.empty();) {
      Node& node = nodes_[path.back()];
      if (node.next_edge == node.end_edge) {
        if (node.earliest_reached == node.order) close_component(path.back());
        path.pop_back();
        continue;
      }
      const std::size_t next = edges_[node.next_edge].to;
      if (nodes_[next].order == unvisited) {
        open(next);
        path.push_back(next);
        continue;  // This edge is looked at again once the other end is done.
      }
      node.holds_itself = node.holds_itself || next == path.back();
      if (nodes_[next].is_undecided) {
        node.earliest_reached = std::min(node.earliest_reached, nodes_[next].earliest_reached);
      }
      ++node.next_edge;
    }
  }

  void close_component(std::size_t first) {
    const bool is_cycle = undecided_.back() != first || nodes_[first].holds_itself;
    const auto cycle = is_cycle ? std::make_shared<Cycle>() : nullptr;
    while (nodes_[first].is_undecided) {
      Node& node = nodes_[undecided_.back()];
      undecided_.pop_back();
      node.is_undecided = false;
      node.cycle = cycle;
      if (cycle) cycle->members.push_back(link_of(node.container)->owner());
    }
  }

  c10::function_ref<bool(const Value&)> is_foreign_;
  boost::unordered_flat_map<const void*, std::size_t> indices_;
  std::deque<Node> nodes_;
  std::vector<Edge> edges_;
  std::vector<std::size_t> undecided_;
  std::size_t opened_ = 0;
};

}  // namespace

void for_each_reachable(const Value& root, c10::function_ref<void(const Value&)> visit) {
  boost::unordered_flat_set<const void*> seen;
  std::deque<Value> found;  // It holds on to each, so that no snapshot's address is used twice.
  const auto meet = [&](const Value& value) {
    if (value.kind() >= Kind::list && !seen.insert(identity_of(value)).second) return;
    visit(value);
    if (has_parts(value)) found.push_back(value);
  };
  meet(root);
  // NOLINTNEXTLINE(modernize-loop-convert): it grows.
  for (std::size_t next = 0; next < found.size(); ++next) for_each_part(found[next], meet);
}

void let_cycles_die(std::span<Value> holders, c10::function_ref<bool(const Value&)> is_foreign) {
  CycleFinder finder(is_foreign);
  for (Value& holder : holders) finder.add_holder(holder);
  finder.relink();
}

void empty_container(const Value& container) noexcept {
  if (container.kind() == Kind::list) list_node(container).elements.clear();
  if (container.kind() == Kind::dict) container.as<Dict>().clear();
  if (container.kind() == Kind::hash) container.as<Hash>().clear();
  if (container.kind() == Kind::vec) container.as<Vec>().resize(0);
  if (container.kind() == Kind::object) {
    for (Value* part : object_node(container).parts()) *part = Value();
  }
}

}  // namespace hodcart::detail
