#pragma once

#include <arrow/result.h>

#include <hodcart/detail/text.hpp>

namespace hodcart::detail {

/// Arrow allocates whatever size a file states, before it looks for those bytes.
[[noreturn]] inline void refuse_allocation(std::string_view message) {
  fail_system("it is damaged, or memory has run out: ", printable(message.substr(0, 300)));
}

/// Throws Error with Arrow's message.
inline void expect_ok(const arrow::Status& status) {
  if (status.IsOutOfMemory()) refuse_allocation(status.message());
  if (!status.ok()) fail_damaged(printable(status.message().substr(0, 300)));
}

template <class T>
T value_of(arrow::Result<T> result) {
  expect_ok(result.status());
  return std::move(result).ValueUnsafe();
}

}  // namespace hodcart::detail
