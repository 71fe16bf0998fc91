#pragma once

#include <hodcart/detail/remote.hpp>
#include <hodcart/detail/waits.hpp>
#include <hodcart/pool.hpp>
#include <hodcart/progress.hpp>
#include <numeric>

namespace hodcart::detail {

/// How many threads should open files like this one. Those for a store mostly wait.
inline int threads_to_open(const std::filesystem::path& path) {
  return is_address(path.native()) ? std::max(default_workers(), 32) : default_workers();
}

/// Calls `read(i)` for each i below `count`, in parallel. `progress` runs on this thread, and the
/// first failure in order is rethrown.
inline void for_each_file(std::size_t count, const std::function<void(std::size_t)>& read,
                          const Progress& progress = {}, int threads = default_workers()) {
  Pool pool(count < 2 ? 0 : static_cast<int>(std::min<std::size_t>(threads, count)));
  std::vector<std::size_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::uint64_t done = 0;
  const auto job = [&read](std::size_t number) {
    read(number);
    return 1;
  };
  for (const int finished : pool.map(numbers, job)) {
    WaitsEndWhen::check();
    if (progress) progress(done += finished, count);
  }
}

}  // namespace hodcart::detail
