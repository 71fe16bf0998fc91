#pragma once

// What Hash and Vec have in common.

#include <c10/util/FunctionRef.h>

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/writer.hpp>

#include "packed_value.hpp"

namespace hodcart::detail {

/// What is stored is never changed in place, so a reader may snapshot it outside the lock.
inline Value snapshot(Value value) {
  if (value.kind() < Value::Kind::list) return value;
  Writer writer(Handoff::share);
  writer.has_one_value = true;
  return writer.write(value);
}

inline PackedValue packed_snapshot(Value&& value) {
  if (value.kind() >= Value::Kind::list) value = snapshot(std::move(value));
  return PackedValue(std::move(value));
}

/// The tensors and containers themselves, not snapshots, of a container that no other thread knows.
void for_each_stored(const Hash& hash, c10::function_ref<void(const Value&)> visit);
void for_each_stored(const Vec& vec, c10::function_ref<void(const Value&)> visit);

/// Marks the time in which this thread runs a user's function with a container's writers locked
/// out, so that a write from that function is an error instead of a deadlock.
class UserCodeScope {
 public:
  explicit UserCodeScope(const void* container)
      : container_(container), outer_(std::exchange(innermost, this)) {}
  UserCodeScope(const UserCodeScope&) = delete;
  UserCodeScope& operator=(const UserCodeScope&) = delete;
  ~UserCodeScope() { innermost = outer_; }

  static void refuse_write_to(const void* container) {
    for (const UserCodeScope* scope = innermost; scope != nullptr; scope = scope->outer_) {
      if (scope->container_ == container) {
        fail("the function given to update or sort may read its container, but not write to it");
      }
    }
  }

 private:
  static inline thread_local const UserCodeScope* innermost = nullptr;
  const void* container_;
  const UserCodeScope* outer_;
};

}  // namespace hodcart::detail
