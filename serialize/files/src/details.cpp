#include <boost/unordered/unordered_flat_set.hpp>
#include <deque>
#include <hodcart/detail/graph.hpp>
#include <hodcart/detail/names.hpp>
#include <hodcart/detail/numpy.hpp>

namespace hodcart::detail {
namespace {

using Kind = Value::Kind;

void add_state(Named& parts, const Value& state) {
  const Value attributes = attributes_in(state);
  if (attributes.is_none()) {
    if (!state.is_none()) parts.emplace_back("<state>", state);
    return;
  }
  for (auto& attribute : children(attributes).value_or(Named())) {
    // The order of a set differs from one run of Python to the next.
    if (attribute.first != "_non_persistent_buffers_set") parts.push_back(std::move(attribute));
  }
}

Named tensor_details(const Value& tensor) {
  Named parts;
  if (!has_extras(tensor)) return parts;
  const Value held = extras_of(tensor);
  const auto& extras = object_node(held);
  if (!extras.callee.is_none()) parts.emplace_back("<class>", extras.callee);
  add_state(parts, extras.state);
  return parts;
}

Named dict_details(const Dict& dict) {
  Named parts;
  add_state(parts, ordered_dict_parts(dict).attributes);
  std::size_t index = 0;
  for (const auto& [key, value] : dict) {
    if (key.kind() >= Kind::tensor) parts.emplace_back("<keys>." + std::to_string(index), key);
    ++index;
  }
  return parts;
}

Named object_details(const Object& handle, const Value& named) {
  const ObjectNode& object = object_node(handle);
  Named parts{{"<class>", handle.class_name()}};
  const auto is_named = [&](const Value& part) {
    return !named.is_none() && identity_of(part) == identity_of(named);
  };
  const auto add = [&](const char* name, const Value& part) {
    if (!part.is_none() && !is_named(part)) parts.emplace_back(name, part);
  };
  add("<callee>", object.callee);
  add("<args>", object.args);
  add("<keywords>", object.keywords);
  add("<elements>", object.elements);
  if (!is_named(object.state)) add_state(parts, object.state);
  return parts;
}

bool is_short_and_flat(const Value& value) {
  constexpr std::size_t longest = 16;
  return (value.kind() == Kind::list || value.kind() == Kind::tuple) &&
         elements_of(value).size() <= longest &&
         std::ranges::all_of(elements_of(value),
                             [](const Value& element) { return element.kind() < Kind::tensor; });
}

/// Goes breadth first: through all that has a name, and then through the rest.
class DetailFinder {
 public:
  DetailFinder(const Value& root, int first_index) : first_index_(first_index) {
    meet_named("", root);
    // NOLINTNEXTLINE(modernize-loop-convert): it grows.
    for (std::size_t next = 0; next < named_.size(); ++next) {
      for (const auto& [key, child] : contents_of(named_[next].second)) {
        if (child.kind() >= Kind::tensor) meet_named(name_for(named_[next].first, key), child);
      }
    }
    for (const auto& [name, owner] : named_) add_details_of(name, owner);
  }

  std::vector<Detail> found;

 private:
  std::string name_for(const std::string& prefix, const std::string& key) {
    budget_.charge(true, prefix.size() + key.size());
    return joined(prefix, key);
  }

  bool is_new(const Value& value) {
    if (!seen_.insert(identity_of(value)).second) return false;
    held_.push_back(value);
    return true;
  }

  void meet_named(std::string name, const Value& value) {
    if (value.kind() < Kind::tensor) return;
    if (is_new(value) && has_parts(value)) named_.emplace_back(std::move(name), value);
  }

  Named contents_of(const Value& value) {
    if (value.kind() != Kind::object) return children(value, first_index_).value_or(Named());
    const Value named = named_part(value.as<Object>());
    if (!named.is_none()) is_new(named);
    return children(named, first_index_).value_or(Named());
  }

  static Named details_of(const Value& value) {
    if (value.kind() == Kind::dict) return dict_details(value.as<Dict>());
    if (value.kind() != Kind::object) return tensor_details(value);
    return object_details(value.as<Object>(), named_part(value.as<Object>()));
  }

  void add_details_of(const std::string& owner_name, const Value& owner) {
    const bool is_one_value =
        owner.kind() == Kind::object && named_part(owner.as<Object>()).is_none();
    std::deque<std::pair<std::string, Value>> left;
    const auto enqueue = [&](const std::string& prefix, const Named& parts) {
      for (const auto& [key, part] : parts) left.emplace_back(name_for(prefix, key), plain(part));
    };
    for (enqueue(owner_name, details_of(owner)); !left.empty(); left.pop_front()) {
      auto& [name, value] = left.front();
      if (value.kind() == Kind::object && object_node(value).form == ObjectNode::Form::name) {
        value = value.as<Object>().class_name();
      }
      // Whether two such values are one object is an accident.
      if (value.kind() < Kind::tensor || is_short_and_flat(value)) {
        const bool is_empty = value.kind() >= Kind::list && elements_of(value).empty();
        if (!is_one_value && !is_empty) found.push_back({name, value, owner_name, owner});
      } else if (is_new(value)) {
        const bool is_nested = value.kind() == Kind::tensor && held_tensor(value).is_nested();
        if (has_elements(value) && !is_nested) found.push_back({name, value, owner_name, owner});
        enqueue(name, is_nested ? *children_or_components(value) : contents_of(value));
        enqueue(name, details_of(value));
      }
    }
  }

  int first_index_;
  std::deque<std::pair<std::string, Value>> named_;
  boost::unordered_flat_set<const void*> seen_;
  std::deque<Value> held_;  // So that no snapshot's address is used twice.
  PathBudget budget_;
};

}  // namespace

std::vector<Detail> details_in(const Value& root, int first_index) {
  return DetailFinder(root, first_index).found;
}

}  // namespace hodcart::detail
