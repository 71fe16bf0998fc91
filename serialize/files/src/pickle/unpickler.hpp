#pragma once

#include <hodcart/detail/nodes.hpp>
#include <span>

#include "tensor_data.hpp"

namespace hodcart::detail {

using Arguments = std::span<const Value>;

/// What a pickle's surroundings add to it.
class UnpickleHooks {
 public:
  virtual ~UnpickleHooks() = default;
  /// The value that a persistent id stands for.
  virtual Value persistent(Arguments id);
  /// The result of calling a global, or nothing to leave the call as an inert Object.
  virtual std::optional<Value> call(const ObjectNode& global, Arguments args);
  /// The same for a class's `__new__`.
  virtual std::optional<Value> allocate(const ObjectNode& global, Arguments args);
  virtual void set_state(const at::Tensor& tensor, const Value& state);
};

/// Reads one pickle of protocol 1 to 5, and leaves the input just after it.
Value read_pickle(Input& input, ExpansionBudget& budget, UnpickleHooks& hooks);
/// The same for the hooks' sake only. It neither checks the value nor keeps it.
void discard_pickle(Input& input, ExpansionBudget& budget, UnpickleHooks& hooks);
/// Faster, for a pickle that stands alone.
Value read_pickle(std::string_view bytes, ExpansionBudget& budget, UnpickleHooks& hooks);

/// The class or function that a value names. Null for any other value.
const ObjectNode* as_global(const Value& value);

}  // namespace hodcart::detail
