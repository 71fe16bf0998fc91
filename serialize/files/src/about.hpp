#pragma once

#include <c10/util/Exception.h>

#include <filesystem>
#include <hodcart/detail/describe.hpp>

namespace hodcart::detail {

/// Runs `action`, and turns our errors and libtorch's into an Error that begins with `subject`.
template <class Action>
auto about(const std::string& subject, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(printable(subject) + ": ")) throw;
    fail(printable(subject), ": ", error.what());
  } catch (const c10::Error& error) {
    fail(printable(subject), ": ", printable(error.what_without_backtrace()));
  }
}

}  // namespace hodcart::detail
