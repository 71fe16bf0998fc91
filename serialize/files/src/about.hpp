#pragma once

#include <c10/util/Exception.h>

#include <filesystem>
#include <hodcart/detail/describe.hpp>

namespace hodcart::detail {

/// Runs `action`, and turns our errors and libtorch's into an Error that begins with `subject`.
template <class Action>
auto about(const std::string& subject, Action action) {
  try {
    return naming([&] { return subject; }, action);
  } catch (const c10::Error& error) {
    fail_as(kind_of(std::current_exception()), printable(subject), ": ",
            printable(error.what_without_backtrace()));
  }
}

/// Runs a parser. A value of the wrong kind, or a missing key, is then no mistake of the caller's
/// but a sign of damage.
template <class Parse>
auto parsing(Parse parse) {
  try {
    return parse();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::argument && error.kind() != ErrorKind::not_found) throw;
    fail_damaged(error.what());
  } catch (const c10::Error& error) {
    fail_as(kind_of(std::current_exception(), ErrorKind::damaged),
            printable(error.what_without_backtrace()));
  }
}

}  // namespace hodcart::detail
