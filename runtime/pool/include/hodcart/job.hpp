#pragma once

#include <ATen/core/Generator.h>

#include <hodcart/detail/carry.hpp>
#include <stop_token>

namespace hodcart {

/// A function and its captures, as `job` makes them. It may be added any number of times.
template <class Fn, class... Captures>
struct Job {
  Fn fn;
  std::tuple<Captures...> captures;
};

/// A closure that a pool can look inside. When it is added, the captures are handed over in the
/// pool's mode; a worker then calls `fn(captures...)`.
template <class Fn, class... Captures>
[[nodiscard]] Job<std::decay_t<Fn>, detail::Carried<Captures>...> job(Fn&& fn,
                                                                      Captures&&... captures) {
  return {std::forward<Fn>(fn),
          std::tuple<detail::Carried<Captures>...>(std::forward<Captures>(captures)...)};
}

/// The index of the worker that runs the calling job, or -1 outside a job.
[[nodiscard]] int this_worker() noexcept;

/// The CPU generator of the worker that runs the calling job, as in `at::rand({3},
/// this_generator())`. Throws Error outside a job.
[[nodiscard]] at::Generator this_generator();

/// For a job that runs long. A stop is requested if its future is cancelled, if its pool is
/// cancelled after the job was added or is destroyed by an exception, and by `exit`. Outside a job
/// it never is.
[[nodiscard]] std::stop_token this_stop_token();

}  // namespace hodcart
