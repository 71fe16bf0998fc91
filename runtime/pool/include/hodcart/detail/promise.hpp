#pragma once

// The state that a submitted job shares with its Future.

#include <atomic>
#include <boost/intrusive/list_hook.hpp>
#include <hodcart/detail/closure.hpp>
#include <hodcart/detail/signal.hpp>
#include <hodcart/detail/spin_lock.hpp>
#include <hodcart/job_error.hpp>
#include <span>

namespace hodcart::detail {

class HeldPool;
class JobList;
class PromiseBase;
class RunningJob;
struct Profile;

using SharedPromise = std::shared_ptr<PromiseBase>;

/// No two pools of a process and its forks have the same.
enum class PoolId : std::uint64_t { none };

enum class JobKind : std::uint8_t {
  ordinary,
  background,
  prefetch,  // A loader's. The user cannot wait for it, so it stays out of libtorch's profiler.
  posted,    // Asio's, which `cancel` must leave: a strand counts on each of them to run.
  gather,    // No job, but the end of `when_all`. Whoever ends its last source completes it.
};

/// Whoever claims a promise first, to run it or to drop it, ends it. One that has sources waits in
/// no queue until they have ended.
class PromiseBase {
  using Hook = boost::intrusive::list_member_hook<
      boost::intrusive::link_mode<boost::intrusive::normal_link>>;

 public:
  /// One thread's wait for one promise.
  class Watch;

  PromiseBase() = default;
  PromiseBase(const PromiseBase&) = delete;
  PromiseBase& operator=(const PromiseBase&) = delete;
  /// Reports a failure that nobody took to the pool.
  virtual ~PromiseBase();

  [[nodiscard]] bool is_started() const noexcept { return (progress_.load() & started) != 0; }
  [[nodiscard]] bool is_ready() const noexcept { return (progress_.load() & ended) != 0; }
  /// Once it is ready: what the job threw, if anything.
  JobFailure take_failure() noexcept { return {std::exchange(error_, {}), failed_at_}; }

  [[nodiscard]] bool claim() noexcept { return (progress_.fetch_or(started) & started) == 0; }
  /// These end a claimed promise, the last with no outcome at all. The caller holds a reference.
  void run(const RunningJob& job) noexcept;
  void drop() noexcept;
  void discard() noexcept { end(); }
  /// Whether it was dropped or cancelled before it could run.
  [[nodiscard]] bool was_dropped() const noexcept { return (progress_.load() & dropped) != 0; }

  /// Makes `next` start when all of its sources have ended, in the pool of the first, and with the
  /// calling thread's modes.
  static void follow(const SharedPromise& next, std::source_location where) noexcept;
  /// Whether it has no source that has yet to end.
  [[nodiscard]] bool is_runnable() const noexcept { return sources_left_.load() == 0; }
  /// The memory of what its job has captured.
  [[nodiscard]] virtual std::span<const std::byte> extent() const noexcept = 0;
  [[nodiscard]] bool has_sources() const noexcept { return has_sources_; }
  /// `last`, and all that it waits for at any remove, each before its own sources.
  static std::vector<SharedPromise> with_sources(const SharedPromise& last);

  /// Asks this job alone to stop, or never to start.
  void request_stop() noexcept;
  /// The part of that which runs no callback.
  void forbid_start() noexcept { progress_.fetch_or(stop_requested); }
  [[nodiscard]] bool is_stop_requested() const noexcept;
  /// For the job itself. The token also follows `of_pool`.
  std::stop_token stop_token(const std::stop_token& of_pool);

  // These are set before any other thread knows the promise.
  PoolId pool = PoolId::none;
  Origin origin;
  std::shared_ptr<const Profile> profile;
  Handoff handoff = Handoff::share;
  JobKind kind = JobKind::ordinary;

 private:
  friend class JobList;
  struct Stop;
  enum : std::uint8_t { started = 1, ended = 2, watched = 4, stop_requested = 8, dropped = 16 };

  virtual void invoke() = 0;
  virtual void release_captures() noexcept = 0;
  /// What it waits for. The end empties each under `lock_`, and nothing else changes them.
  virtual std::span<SharedPromise> sources() noexcept { return {}; }

  bool inherit_error() noexcept;
  void compute(const RunningJob* job) noexcept;
  void cancel_unstarted(bool is_failure) noexcept;
  SharedPromise end(const RunningJob* job = nullptr) noexcept;
  static void count_source_ended(SharedPromise next) noexcept;
  /// For one whose sources have ended. If that ends it too, it returns the promise that follows.
  static SharedPromise start(const SharedPromise& next, const HeldPool& pool) noexcept;

  std::atomic<std::uint8_t> progress_ = 0;
  SpinLock lock_;
  bool is_failure_ = false;  // If nobody takes the error.
  bool has_sources_ = false;
  std::atomic<std::uint32_t> sources_left_ = 0;
  std::exception_ptr error_;
  std::source_location failed_at_;

  // The JobList's, under its lock. It owns a queued promise through `self_`.
  Hook hook_;
  SharedPromise self_;
  std::atomic<JobList*> list_ = nullptr;

  // Whoever sets `watches_` or `next_` also sets `watched`, so that the end takes the lock.
  Watch* watches_ HODCART_GUARDED_BY(lock_) = nullptr;
  SharedPromise next_ HODCART_GUARDED_BY(lock_);
  Stop* stop_ HODCART_GUARDED_BY(lock_) = nullptr;  // It owns that.
};

template <class Result>
class Promise : public PromiseBase {
 public:
  std::optional<Parcel<Stored<Result>>> outcome;
};

template <class Work>
class JobPromise final : public Promise<typename Work::Result> {
 public:
  explicit JobPromise(Work&& closure) : closure_(std::move(closure)) {}

 private:
  void invoke() override { this->outcome.emplace(closure_->run()); }
  void release_captures() noexcept override { closure_.reset(); }
  [[nodiscard]] std::span<const std::byte> extent() const noexcept override {
    return std::as_bytes(std::span(&closure_, 1));
  }

  std::optional<Work> closure_;
};

// What a Future's methods do. Each throws Error in the child of a fork.
void wait(const SharedPromise& promise);
bool wait_until(const SharedPromise& promise, Instant deadline);
/// Among `count` promises, of which some may be null. It looks at `first` first.
std::size_t wait_any(std::size_t count,
                     c10::function_ref<const SharedPromise&(std::size_t)> promise_at,
                     std::size_t first);
void cancel(const SharedPromise& promise);
/// Drops a job that has no sources, or waits for it, and forgets how it ended.
void abandon(const SharedPromise& promise) noexcept;
/// All that can fail in making one. It returns the calling thread's profile, or null.
std::shared_ptr<const Profile> prepare_continuation(const PromiseBase& source);
/// Throws Error in the child of a fork, for a job of its parent's.
void refuse_inherited(const PromiseBase& promise);

[[noreturn]] void throw_empty_future();

}  // namespace hodcart::detail
