#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <deque>
#include <hodcart/detail/graph.hpp>

namespace hodcart::detail {

/// The containers that a reader has made. Those that it does not keep are emptied, because cycles
/// among them would leak.
class Unfinished {
 public:
  Unfinished() = default;
  Unfinished(const Unfinished&) = delete;
  Unfinished& operator=(const Unfinished&) = delete;
  ~Unfinished() {
    for (const Value& container : made_) empty_container(container);
  }

  Value add(Value container) { return made_.emplace_back(std::move(container)); }

  /// Keeps what `root` leads to, whose cycles then die with it.
  void keep_with_cycles(Value& root) {
    boost::unordered_flat_set<const void*> reached;
    std::deque<Value> held;  // So that no snapshot's address is used twice.
    for_each_reachable(root, [&](const Value& value) {
      if (value.kind() >= Value::Kind::list) reached.insert(identity_of(held.emplace_back(value)));
    });
    let_cycles_die({&root, 1});
    keep_if([&](const void* identity) { return reached.contains(identity); });
  }
  void keep_if(c10::function_ref<bool(const void*)> is_kept) {
    std::erase_if(made_, [&](const Value& made) { return is_kept(identity_of(made)); });
  }
  void keep_all() { made_.clear(); }

 private:
  std::deque<Value> made_;
};

}  // namespace hodcart::detail
