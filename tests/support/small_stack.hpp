#pragma once

#include <pthread.h>

#include <functional>
#include <future>

namespace testing {

/// Runs `action` on a thread with a stack of 1 MiB, and rethrows what it throws.
inline void on_small_stack(const std::function<void()>& action) {
  std::packaged_task<void()> task(action);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 20);
  pthread_t thread;
  const auto start = [](void* given) -> void* {
    return (*static_cast<decltype(task)*>(given))(), nullptr;
  };
  if (pthread_create(&thread, &attributes, start, &task) != 0)
    throw std::runtime_error("no thread");
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  task.get_future().get();
}

}  // namespace testing
