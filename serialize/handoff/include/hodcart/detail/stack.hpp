#pragma once

// Recursion whose depth the input decides, on a thread whose stack may be small.

#include <c10/util/FunctionRef.h>

#include <optional>
#include <type_traits>

namespace hodcart::detail {

/// Whether less than a quarter of the calling thread's stack is left.
bool is_stack_low() noexcept;

/// Whether the address is in a frame of one of this call's callers, and below `limit` if that is
/// given.
bool is_in_callers_frame(const void* address, const void* limit = nullptr) noexcept;

/// Runs `action` on this thread, but on another stack. What it throws passes through.
void run_on_new_stack(c10::function_ref<void()> action);

template <class Action>
auto with_enough_stack(Action action) {
  if (!is_stack_low()) [[likely]] {
    return action();
  }
  if constexpr (std::is_void_v<decltype(action())>) {
    run_on_new_stack(action);
  } else {
    std::optional<decltype(action())> result;
    run_on_new_stack([&] { result.emplace(action()); });
    return std::move(*result);
  }
}

}  // namespace hodcart::detail
