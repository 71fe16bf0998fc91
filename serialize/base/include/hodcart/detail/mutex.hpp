#pragma once

// A mutex that Clang's -Wthread-safety knows, so that it checks what each lock guards.

#include <mutex>

#if defined(__clang__)
#define HODCART_LOCKING(what) __attribute__((what))
#else
#define HODCART_LOCKING(what)
#endif
#define HODCART_GUARDED_BY(mutex) HODCART_LOCKING(guarded_by(mutex))
#define HODCART_REQUIRES(mutex) HODCART_LOCKING(requires_capability(mutex))

namespace hodcart::detail {

class HODCART_LOCKING(capability("mutex")) Mutex : public std::mutex {};

/// It is a `std::unique_lock`, for condition variables.
class HODCART_LOCKING(scoped_lockable) Lock : public std::unique_lock<std::mutex> {
 public:
  explicit Lock(Mutex& mutex) HODCART_LOCKING(acquire_capability(mutex)) : unique_lock(mutex) {}
  // NOLINTNEXTLINE(modernize-use-equals-default): that takes no attribute.
  ~Lock() HODCART_LOCKING(release_capability()) {}
};

}  // namespace hodcart::detail
