#pragma once

#include <boost/container/static_vector.hpp>
#include <hodcart/detail/nodes.hpp>
#include <span>

namespace hodcart::detail {

/// Each tensor's arguments hold two tuples and an empty OrderedDict, which are dead once it is
/// made. Using them again for the next tensor saves half of a load's allocations.
class Spares {
 public:
  /// Takes those of these values that it can use, and that nothing else holds. The unpickler
  /// holds every dict that has been changed, so an empty one here is as new.
  void collect(std::span<Value> dead) {
    for (Value& value : dead) {
      if (value.kind() < Value::Kind::list || !is_only_holder(value)) continue;
      if (value.kind() == Value::Kind::tuple && tuples_.size() < tuples_.capacity()) {
        tuples_.push_back(std::move(value));
      } else if (value.kind() == Value::Kind::dict && value.as<Dict>().empty()) {
        dict_ = std::move(value);
      }
    }
  }

  /// Moves the elements.
  Value tuple(std::span<Value> elements) {
    if (tuples_.empty()) tuples_.emplace_back(Tuple());
    Value tuple = std::move(tuples_.back());
    tuples_.pop_back();
    auto& node = tuple_node(tuple);
    node.elements.assign(std::make_move_iterator(elements.begin()),
                         std::make_move_iterator(elements.end()));
    node.reset_summary();
    return tuple;
  }

  Dict empty_dict() { return dict_.is_none() ? Dict() : std::exchange(dict_, {}).as<Dict>(); }

 private:
  boost::container::static_vector<Value, 2> tuples_;
  Value dict_;
};

}  // namespace hodcart::detail
