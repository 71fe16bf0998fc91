#pragma once

#include <hodcart/detail/continuation.hpp>

namespace hodcart {

namespace detail {
struct FutureAccess;
}  // namespace detail

/// The result of a submitted job. One thread at a time may use it, and it may outlive its pool.
/// Destroying it never blocks; a failure that it never gave out becomes one of the pool's.
template <class T>
class Future {
 public:
  Future() = default;
  Future(Future&&) noexcept = default;
  Future& operator=(Future&&) noexcept = default;

  /// False after `get`, `then` or a move. The other methods then throw Error.
  [[nodiscard]] bool valid() const noexcept { return promise_ != nullptr; }
  /// Whether the job has ended. Never blocks.
  [[nodiscard]] bool ready() const { return promise()->is_ready(); }
  /// Blocks until the job has ended. In a job of the same pool, it runs what it waits for if that
  /// has not started.
  void wait() const { detail::wait(promise()); }
  /// Blocks for at most `timeout`, and returns whether the job has ended. It runs no job itself.
  template <class Rep, class Period>
  bool wait_for(std::chrono::duration<Rep, Period> timeout) const {
    return detail::wait_until(promise(), detail::deadline_after(timeout));
  }

  /// Waits, then gives the result or rethrows what the job threw. Call it once.
  T get() {
    wait();
    const detail::SharedPromise promise = std::move(promise_);
    if (auto error = promise->take_failure().exception) std::rethrow_exception(std::move(error));
    if constexpr (!std::is_void_v<T>) return detail::open_source<T>(promise);
  }

  /// Adds the job `fn(result)` to the same pool, once this one has ended. If this one fails, `fn`
  /// is not called and the new future has the failure. Never blocks.
  template <class Fn>
  auto then(Fn fn, std::source_location where = std::source_location::current()) && {
    using Function = typename detail::Unmarked<Fn>::Type;
    detail::Writer writer(promise()->handoff);
    Function written = detail::write_function(writer, std::move(fn));
    writer.finish();
    Future<detail::ThenResult<T, Function>> next;
    std::shared_ptr<const detail::Profile> profile = detail::prepare_continuation(*promise_);
    next.promise_ = detail::make_recycled<detail::ThenPromise<T, Function>>(std::move(written),
                                                                            std::move(promise_));
    next.promise_->profile = std::move(profile);
    detail::PromiseBase::follow(next.promise_, where);
    return next;
  }

  /// Drops the job if it has not started, so that `get` throws JobCancelled, and else asks it to
  /// stop. It does the same to the jobs that this future consumed. Never blocks.
  void cancel() const { detail::cancel(promise()); }

 private:
  template <class Other>
  friend class Future;
  friend struct detail::FutureAccess;

  [[nodiscard]] const detail::SharedPromise& promise() const {
    if (!valid()) detail::throw_empty_future();
    return promise_;
  }

  detail::SharedPromise promise_;  // A Promise<T>.
  // In the first of a vector, where `wait_any` last found one. Draining then takes linear time.
  mutable std::size_t last_found_ = 0;
};

namespace detail {

struct FutureAccess {
  template <class T>
  static Future<T> make(SharedPromise promise) {
    Future<T> future;
    future.promise_ = std::move(promise);
    return future;
  }
  template <class T>
  static const SharedPromise& promise(const Future<T>& future) {
    return future.promise();
  }
  template <class T>
  static std::size_t wait_any(const std::vector<Future<T>>& futures) {
    const auto promise_at = [&](std::size_t i) -> const SharedPromise& {
      return futures[i].promise_;
    };
    const std::size_t first = futures.empty() ? 0 : futures.front().last_found_;
    const std::size_t found = detail::wait_any(futures.size(), promise_at, first);
    futures.front().last_found_ = found;
    return found;
  }
  template <class T>
  static std::vector<SharedPromise> promises(const std::vector<Future<T>>& futures) {
    std::vector<SharedPromise> all;
    all.reserve(futures.size());
    for (const Future<T>& future : futures) all.push_back(future.promise());
    return all;
  }
};

/// Drops the future's job or waits for it, and discards its result.
template <class T>
void abandon(Future<T>& future) noexcept {
  if (future.valid()) abandon(FutureAccess::promise(future));
  future = {};
}

}  // namespace detail

/// Blocks until one of the futures is ready, and returns its index. Those whose results were taken
/// are passed over; it throws Error if there is no other.
template <class T>
std::size_t wait_any(const std::vector<Future<T>>& futures) {
  return detail::FutureAccess::wait_any(futures);
}

/// A future of all the results, in order, or a `Future<void>`. It is ready when every job has
/// ended. It gives the first failure, and any others become their pools'. Never blocks.
template <class T>
Future<detail::Gathered<T>> when_all(std::vector<Future<T>> futures,
                                     std::source_location where = std::source_location::current()) {
  std::vector<detail::SharedPromise> sources = detail::FutureAccess::promises(futures);
  for (const detail::SharedPromise& source : sources) detail::refuse_inherited(*source);
  const detail::SharedPromise all = std::make_shared<detail::GatherPromise<T>>(std::move(sources));
  all->kind = detail::JobKind::gather;
  detail::PromiseBase::follow(all, where);
  return detail::FutureAccess::make<detail::Gathered<T>>(all);
}

}  // namespace hodcart
