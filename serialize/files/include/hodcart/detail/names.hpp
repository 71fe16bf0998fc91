#pragma once

// The dotted names of the things inside a value, as a state_dict has them.

#include <functional>
#include <hodcart/shared_containers.hpp>

namespace hodcart::detail {

using Named = std::vector<std::pair<std::string, Value>>;

/// A key as a part of a name.
std::string key_text(const Value& key);
std::string joined(std::string_view prefix, std::string_view name);

/// The container whose keys an Object goes by, or none.
Value named_part(const Object& handle);
/// A Python object's attributes, with those in its slots. None for a state of another kind.
Value attributes_in(const Value& state);

/// A container's contents, or nothing for any other value. A pickled nn.Module has its parameters,
/// persistent buffers and modules; another Object has its entries, elements or attributes.
std::optional<Named> children(const Value& value, int first_index = 0);

/// The same, and a nested tensor has its components.
std::optional<Named> children_or_components(const Value& value, int first_index = 0);

/// Bounds the work of naming every path through a graph, which can be exponential in its size.
class PathBudget {
 public:
  /// Call it for each child that is visited. Throws TooManyPaths when the budget is spent.
  void charge(bool is_first_visit, std::size_t name_bytes);

 private:
  std::int64_t left_ = 64 << 20;
};

struct TooManyPaths : Error {
  using Error::Error;
};

struct WalkOptions {
  int first_index = 0;  // Lua counts from 1.
  bool enters_once = false;
  bool enters_nested_tensors = false;
};

enum class Met { leaf, empty, repeated };

/// Visits, depth first, all that is not entered: plain values, empty containers, and containers
/// that are met inside themselves or, with `enters_once`, met again.
void for_each_leaf(const Value& root, const WalkOptions& options,
                   const std::function<void(const std::string&, const Value&, Met)>& visit);

/// A tensor, a storage or a plain value to which no walk of `children` leads, such as a module's
/// setting, a function's argument or a tensor's Python attribute.
struct Detail {
  std::string name;
  Value value;
  std::string owner_name;  // The last thing on the way to it that a walk does reach.
  Value owner;
};

/// Each tensor and storage comes once. An Object without children counts as one value, and gives
/// only its tensors.
std::vector<Detail> details_in(const Value& root, int first_index = 0);

inline bool has_elements(const Value& value) {
  return value.kind() == Value::Kind::tensor || value.kind() == Value::Kind::storage;
}

}  // namespace hodcart::detail
