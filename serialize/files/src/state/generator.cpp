#include <hodcart/params.hpp>
#include <mutex>

#include "about.hpp"

namespace hodcart {
namespace {

// A Generator is a handle, and the default ones are given out as const.
at::Generator writable(const at::Generator& generator) {
  if (!generator.defined()) detail::fail("the generator is undefined");
  return generator;
}

}  // namespace

Value state_dict(const at::Generator& generator) {
  at::Generator handle = writable(generator);
  const std::lock_guard lock(handle.mutex());
  return handle.get_state();
}

void load_state_dict(const at::Generator& generator, const Value& state) {
  detail::about("cannot load the generator's state", [&] {
    const at::Tensor bytes = state.as<at::Tensor>().cpu().contiguous();
    at::Generator handle = writable(generator);
    const std::lock_guard lock(handle.mutex());
    handle.set_state(bytes);
  });
}

}  // namespace hodcart
