#include <ATen/Context.h>

#include <hodcart/checkpoints.hpp>
#include <hodcart/detail/accelerator.hpp>
#include <hodcart/detail/describe.hpp>

namespace hodcart {
namespace {

const at::Generator& current_generator(c10::DeviceType type) {
  if (type == at::kCPU) return at::globalContext().defaultGenerator(type);
  return at::globalContext().defaultGenerator({type, detail::current_device()});
}

std::string key_of(c10::DeviceType type) { return c10::DeviceTypeName(type, /*lower_case=*/true); }

}  // namespace

Value random_state() {
  Dict state{{key_of(at::kCPU), state_dict(current_generator(at::kCPU))}};
  if (const std::optional<c10::DeviceType> type = detail::accelerator_in_use()) {
    state.set(key_of(*type), state_dict(current_generator(*type)));
  }
  return state;
}

void set_random_state(const Value& state) {
  if (state.kind() != Value::Kind::dict || !state.as<Dict>().contains(key_of(at::kCPU))) {
    detail::fail("set_random_state takes what random_state gave, not ", detail::describe(state));
  }
  const auto saved = state.as<Dict>();
  // Asking for the accelerator starts its driver, which a run on the CPU has no need of.
  const std::optional<c10::DeviceType> type =
      saved.size() > 1 ? detail::present_accelerator() : std::nullopt;
  if (type && saved.contains(key_of(*type))) {
    load_state_dict(current_generator(*type), saved[key_of(*type)]);
  }
  load_state_dict(current_generator(at::kCPU), saved[key_of(at::kCPU)]);
}

}  // namespace hodcart
