#pragma once

// The state that a submitted job shares with its Future.

#include <atomic>
#include <hodcart/detail/closure.hpp>
#include <hodcart/job_error.hpp>

namespace hodcart::detail {

class FailureLog;

/// No two pools of a process and its forks have the same.
enum class PoolId : std::uint64_t {};

class PromiseBase {
 public:
  PromiseBase(PoolId pool, Origin origin) : pool_(pool), origin_(origin) {}
  PromiseBase(const PromiseBase&) = delete;
  PromiseBase& operator=(const PromiseBase&) = delete;
  /// Reports a failure that nobody took to the pool.
  virtual ~PromiseBase();

  /// Runs the job, unless it has started. Only on a worker.
  void run() noexcept;
  /// Ends the job with an error, unless it has started. Returns whether it did.
  bool drop() noexcept;

  [[nodiscard]] bool ready() const noexcept {
    return (progress_.load(std::memory_order_acquire) & ended) != 0;
  }
  void wait();
  /// After `wait`: what the job threw, if anything.
  JobFailure take_failure() noexcept { return {std::exchange(error_, {}), origin_.where}; }
  /// Drops the job or waits for it, and forgets how it ended.
  void abandon() noexcept;

 private:
  static constexpr std::uint32_t started = 1;
  static constexpr std::uint32_t ended = 2;
  static constexpr std::uint32_t awaited = 4;

  virtual void invoke() = 0;
  virtual void release_captures() noexcept = 0;
  bool claim() noexcept;
  void finish() noexcept;

  std::atomic<std::uint32_t> progress_ = 0;
  PoolId pool_;
  Origin origin_;
  std::exception_ptr error_;
  std::shared_ptr<FailureLog> log_;  // Set only when the job throws.
};

template <class Result>
class Promise : public PromiseBase {
 public:
  using PromiseBase::PromiseBase;
  std::optional<Parcel<Stored<Result>>> outcome;
};

template <class Work>
class PromiseOf final : public Promise<typename Work::Result> {
 public:
  PromiseOf(PoolId pool, Origin origin, Work&& closure)
      : Promise<typename Work::Result>(pool, origin), closure_(std::move(closure)) {}

 private:
  void invoke() override { this->outcome.emplace(closure_->run()); }
  void release_captures() noexcept override { closure_.reset(); }

  std::optional<Work> closure_;
};

/// The body of a job from `submit`. Destroyed before it has run, it fails the future.
struct Submitted {
  explicit Submitted(std::shared_ptr<PromiseBase> held) : promise(std::move(held)) {}
  Submitted(Submitted&&) noexcept = default;
  ~Submitted() {
    if (promise) promise->drop();
  }
  void operator()(Task& /*end*/) { std::exchange(promise, {})->run(); }

  std::shared_ptr<PromiseBase> promise;
};

[[noreturn]] void throw_empty_future();

}  // namespace hodcart::detail
