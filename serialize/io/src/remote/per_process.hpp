#pragma once

#include <unistd.h>

#include <hodcart/detail/fork_safe_mutex.hpp>
#include <mutex>

namespace hodcart::detail::remote {

/// The process's one T. It is never destroyed, since threads may outlive the statics. The child of
/// a fork lacks those threads, and gets a new one.
template <class T>
T& per_process() {
  static auto* const mutex = new ForkSafeMutex;
  static T* own = nullptr;
  static pid_t process = 0;
  const std::lock_guard lock(*mutex);
  if (process != getpid()) {
    own = new T;
    process = getpid();
  }
  return *own;
}

}  // namespace hodcart::detail::remote
