#pragma once

#include <arrow/result.h>

#include <hodcart/detail/text.hpp>

namespace hodcart::detail {

/// Throws Error with Arrow's message, or std::bad_alloc.
inline void expect_ok(const arrow::Status& status) {
  if (status.IsOutOfMemory()) throw std::bad_alloc();
  if (!status.ok()) fail_damaged(printable(status.message().substr(0, 300)));
}

template <class T>
T value_of(arrow::Result<T> result) {
  expect_ok(result.status());
  return std::move(result).ValueUnsafe();
}

}  // namespace hodcart::detail
