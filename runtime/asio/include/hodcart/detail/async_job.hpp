#pragma once

#include <boost/asio/associated_allocator.hpp>
#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/bind_allocator.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <hodcart/detail/pool_access.hpp>

namespace hodcart::detail {

std::exception_ptr operation_aborted();

/// One thread, started on first use, that does for a job what an I/O object's executor does for its
/// operations: it runs the timer of `cancel_after`, and calls handlers whose executor cannot queue.
using RelayExecutor = boost::asio::thread_pool::executor_type;
RelayExecutor relay_executor();

template <class Result>
struct CompletionOf {
  static_assert(
      std::is_default_constructible_v<Result>,
      "hodcart: a handler gets a result even after an error, so the job's must have a default "
      "constructor; return a std::optional");
  using Signature = void(std::exception_ptr, Result);
};
template <>
struct CompletionOf<void> {
  using Signature = void(std::exception_ptr);
};

/// One `async_addjob`. It completes when the last reference goes, which is after the captures were
/// released, however the job ended: run, dropped or refused.
template <class Handler, class Result>
class AsyncOperation {
 public:
  AsyncOperation(Handler handler, bool has_timer)
      : work_(boost::asio::get_associated_executor(handler)),
        handler_(std::move(handler)),
        has_timer_(has_timer) {}
  AsyncOperation(const AsyncOperation&) = delete;
  AsyncOperation& operator=(const AsyncOperation&) = delete;

  ~AsyncOperation() {
    const auto allocator = boost::asio::get_associated_allocator(handler_);
    auto complete = [handler = std::move(handler_), error = std::move(error),
                     result = std::move(result)]() mutable {
      boost::asio::get_associated_cancellation_slot(handler).clear();
      if (!error && !result) error = operation_aborted();
      if constexpr (std::is_void_v<Result>) {
        std::move(handler)(std::move(error));
      } else {
        std::move(handler)(std::move(error), result ? std::move(*result) : Result());
      }
    };
    auto bound = boost::asio::bind_allocator(allocator, std::move(complete));
    if constexpr (can_queue) {
      if (!has_timer_) {
        boost::asio::post(work_.get_executor(), std::move(bound));
        return;
      }
    }
    // On the timer's thread, a handler with no executor of its own cannot race with the timer.
    boost::asio::post(relay_executor(),
                      boost::asio::bind_executor(work_.get_executor(), std::move(bound)));
  }

  std::exception_ptr error;
  std::optional<Stored<Result>> result;

 private:
  using HandlerExecutor = boost::asio::associated_executor_t<Handler>;
  static constexpr bool can_queue =
      boost::asio::can_require_v<HandlerExecutor, boost::asio::execution::blocking_t::never_t>;

  boost::asio::executor_work_guard<HandlerExecutor> work_;
  Handler handler_;
  bool has_timer_;
};

template <class Operation, class Work>
struct AsyncJob {
  void operator()() {
    if (is_in_dying_pool()) return;
    try {
      operation->result.emplace(closure.run().open());
    } catch (const JobCancelled&) {
      if (!this_stop_token().stop_requested()) operation->error = std::current_exception();
    } catch (...) {
      operation->error = std::current_exception();
    }
    if (is_in_dying_pool()) operation->result.reset();
  }

  std::shared_ptr<Operation> operation;  // First, so that it is released last.
  Work closure;
};

struct StartAsyncJob {
  /// Only `cancel_after` and `cancel_at` ask, for their timer.
  using executor_type = RelayExecutor;
  executor_type get_executor() const noexcept {
    has_timer = true;
    return relay_executor();
  }

  template <class Handler, class Work>
  void operator()(Handler handler, Work work) const {
    using Operation = AsyncOperation<Handler, ResultOf<Work>>;
    auto slot = boost::asio::get_associated_cancellation_slot(handler);
    const auto operation = std::make_shared<Operation>(std::move(handler), has_timer);
    try {
      Writer writer(PoolAccess::handoff(*pool));
      AsyncJob<Operation, ClosureOf<Work>> job{operation,
                                               detail::make_closure(writer, std::move(work))};
      PoolAccess::count_bytes(*pool, writer);
      Future<void> future = pool->submit(share(std::move(job)), where);
      cancel_through(slot, FutureAccess::promise(future));
    } catch (...) {
      operation->error = std::current_exception();
    }
  }

  // A job that has not started has had no effect, so every type of cancellation can drop it. Only
  // a terminal one allows the unknown effects of a job that stops half way.
  // Once the job is out, an error here could not be reported any more.
  static void cancel_through(auto& slot, std::weak_ptr<PromiseBase> promise) noexcept {
    if (!slot.is_connected()) return;
    slot.assign([promise = std::move(promise)](boost::asio::cancellation_type type) {
      const auto held = promise.lock();
      using Type = boost::asio::cancellation_type;
      if (!held || type == Type::none) return;
      if (held->claim()) return held->drop();
      if ((type & Type::terminal) != Type::none) held->request_stop();
    });
  }

  Pool* pool;
  std::source_location where;
  mutable bool has_timer = false;
};

}  // namespace hodcart::detail
