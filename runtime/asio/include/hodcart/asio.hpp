#pragma once

// The pool inside a Boost.Asio program. Any thread may call these functions, and none blocks.

#include <boost/asio/async_result.hpp>
#include <boost/asio/execution.hpp>
#include <boost/asio/execution_context.hpp>
#include <hodcart/detail/async_job.hpp>

namespace hodcart {

/// Runs a job on the pool, and completes on the token's executor with
/// `void(std::exception_ptr, Result)`, or `void(std::exception_ptr)` for a job without a result.
///
/// The error is the job's own exception, or what `submit` threw. It is a
/// `boost::system::system_error` of `operation_aborted` if the operation or the pool is cancelled
/// before the job starts, or the pool is destroyed before the job ends. Until then the executor
/// counts as having work.
template <class Work, class Token>
auto async_addjob(Pool& pool, Work&& work, Token&& token,
                  std::source_location where = std::source_location::current()) {
  using Signature = typename detail::CompletionOf<detail::ResultOf<std::decay_t<Work>>>::Signature;
  return boost::asio::async_initiate<Token, Signature>(
      detail::StartAsyncJob{&pool, where}, token, std::decay_t<Work>(std::forward<Work>(work)));
}

/// An Asio executor that submits to a pool, which must outlive its use. A function is passed as it
/// is, in either handoff mode, and what it throws becomes a failure of the pool.
class Executor {
 public:
  /// After `terminate` it destroys the function, as Asio's own pool does. Asio calls this from
  /// destructors, where an exception would end the process.
  template <class Function>
  void execute(Function&& function) const {
    try {
      detail::PoolAccess::submit(*pool_, detail::JobKind::posted,
                                 share(std::forward<Function>(function)), where_);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
  }

  [[nodiscard]] boost::asio::execution_context& query(
      boost::asio::execution::context_t /*property*/) const noexcept {
    return *context_;
  }
  static constexpr boost::asio::execution::blocking_t query(
      boost::asio::execution::blocking_t /*property*/) noexcept {
    return boost::asio::execution::blocking_t::never;
  }

  bool operator==(const Executor& other) const noexcept { return pool_ == other.pool_; }

 private:
  friend Executor executor(Pool& pool, std::source_location where);
  Executor(Pool* pool, boost::asio::execution_context* context, std::source_location where)
      : pool_(pool), context_(context), where_(where) {}

  Pool* pool_;
  boost::asio::execution_context* context_;
  std::source_location where_;
};

/// Throws Error for a pool of 0 workers, which would run functions inside `post`.
[[nodiscard]] Executor executor(Pool& pool,
                                std::source_location where = std::source_location::current());

}  // namespace hodcart
