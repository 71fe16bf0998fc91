#pragma once

// Helper threads for large reads and checks. With no thread to be had, the caller does their work.

#include <ATen/Parallel.h>
#include <c10/util/FunctionRef.h>

#include <future>

namespace hodcart::detail {

/// As many as libtorch gives the caller, if each then has `least_bytes` to work on.
inline std::size_t threads_for(std::uint64_t bytes, std::uint64_t least_bytes) {
  constexpr int most_threads = 8;
  if (bytes < 2 * least_bytes) return 1;
  return std::min<std::uint64_t>(bytes / least_bytes,
                                 std::min(at::get_num_threads(), most_threads));
}

/// Calls `work` with each number below `threads`. The caller is thread 0.
inline void on_threads(std::size_t threads, c10::function_ref<void(std::size_t)> work) {
  std::vector<std::future<void>> helpers;
  for (std::size_t thread = 1; thread < threads; ++thread) {
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, work, thread));
  }
  work(0);
  for (std::future<void>& helper : helpers) helper.get();
}

/// Each index below `count` goes to the first thread that is free. A failure stops them all.
inline void for_each_index(std::size_t count, std::size_t threads,
                           c10::function_ref<void(std::size_t index, bool is_caller)> work) {
  std::atomic<std::size_t> next = 0;
  on_threads(std::min(threads, count), [&](std::size_t thread) {
    try {
      for (std::size_t index = next++; index < count; index = next++) work(index, thread == 0);
    } catch (...) {
      next = count;
      throw;
    }
  });
}

}  // namespace hodcart::detail
