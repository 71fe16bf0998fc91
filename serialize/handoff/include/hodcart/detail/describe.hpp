#pragma once

// Words for values, exceptions and dtypes in error messages.

#include <exception>
#include <hodcart/detail/text.hpp>
#include <hodcart/value.hpp>

namespace hodcart::detail {

/// "an integer", "a Dict".
std::string_view describe(Value::Kind kind);
/// A number or a quoted string; for anything else, its kind.
std::string describe(const Value& value);
/// The message of any exception, without libtorch's stack trace.
std::string describe(const std::exception_ptr& exception);
/// The kind of any exception: `system` where memory or a system call has failed, and `otherwise`
/// where it does not say.
ErrorKind kind_of(const std::exception_ptr& exception, ErrorKind otherwise = ErrorKind::argument);
/// PyTorch's name: "float32".
std::string dtype_name(at::ScalarType dtype);

}  // namespace hodcart::detail
