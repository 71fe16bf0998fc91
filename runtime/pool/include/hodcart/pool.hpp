#pragma once

#include <hodcart/detail/map_range.hpp>
#include <hodcart/future.hpp>
#include <hodcart/handoff.hpp>
#include <hodcart/job.hpp>
#include <hodcart/job_error.hpp>
#include <hodcart/pool_stats.hpp>
#include <hodcart/worker_local.hpp>

namespace hodcart {

namespace detail {
class PoolState;
struct PoolAccess;
}  // namespace detail

/// The CPUs that this process may use, by its affinity mask and its control group's quota.
[[nodiscard]] int available_cpus();
/// This rank's share of those, where a launcher has started several on this machine.
[[nodiscard]] int default_workers();

/// A function for each worker, which takes the worker's index or nothing.
class WorkerInit : public std::function<void(int worker)> {
 public:
  using function::function;
  WorkerInit(std::function<void(int)> init) : function(std::move(init)) {}
  template <std::invocable Init>
    requires(!std::invocable<Init, int>)
  WorkerInit(Init init) : function([init](int /*worker*/) mutable { init(); }) {}
};

struct PoolOptions {
  /// With 0, each job runs inside the call that adds it, as worker 0.
  int workers = default_workers();
  Handoff handoff = Handoff::share;
  /// Runs on each worker before the constructor returns.
  WorkerInit init{};
  /// How many jobs `addjob` lets be pending. 0 means 1,024 in a sharing pool, and 4 for each worker
  /// in a copying one, where every pending job holds its own tensors.
  int capacity = 0;
  /// libtorch's threads inside each job.
  int intra_op_threads = 1;
  /// Where to write a timeline that Perfetto opens; by default, where HODCART_TRACE says. "%p"
  /// becomes the process's id.
  std::filesystem::path trace{};
  /// `exit` runs the queued jobs. It gives up, with a failing status, after this long in which
  /// their number has not fallen.
  std::chrono::milliseconds exit_timeout = std::chrono::seconds(30);
  /// With a worker's index, it is the seed of that worker's `this_generator()`.
  std::uint64_t seed = 0;
};

/// Runs jobs on worker threads. A job is `job(fn, captures...)` or any callable without arguments.
///
/// Methods marked "driver" belong to one thread at a time, and throw Error from the pool's own
/// jobs. The others work from any thread. In the child of a `fork`, using the pool throws Error.
class Pool {
  using Where = std::source_location;

 public:
  /// One worker of a pool, as `Pool::worker` gives it.
  class Worker {
   public:
    /// As `Pool::addjob`, but the jobs run on this worker, in order.
    template <class Work, class Callback = detail::Nothing>
    void addjob(Work&& work, Callback&& callback = {}, Where where = Where::current()) const {
      pool_->add(index_, std::forward<Work>(work), std::forward<Callback>(callback), where);
    }

   private:
    friend class Pool;
    Worker(Pool* pool, int index) : pool_(pool), index_(index) {}
    Pool* pool_;
    int index_;
  };

  /// The pool's lower priority, as `Pool::background` gives it.
  class Background {
   public:
    /// As `Pool::submit`. The job gives way to others, and leaves them a worker if there are two.
    template <class Work>
    Future<detail::ResultOf<Work>> submit(Work&& work, Where where = Where::current()) const {
      return pool_->submit_as(detail::JobKind::background, any_worker, std::forward<Work>(work),
                              where);
    }

   private:
    friend class Pool;
    explicit Background(Pool* pool) : pool_(pool) {}
    Pool* pool_;
  };

  /// Starts the workers. Throws Error for a bad option or a thread that cannot be started, and
  /// JobError if `init` throws.
  explicit Pool(const PoolOptions& options = {}, Where where = Where::current());
  explicit Pool(int workers) : Pool(PoolOptions{.workers = workers}) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  /// Finishes the jobs and runs no callbacks. It prints those that it drops, and failures that
  /// nobody collected. While an exception unwinds the stack, it first asks the jobs to stop.
  ~Pool();

  /// Driver. Adds a job, whose result goes to `callback` in a later driver call. While the pool is
  /// full it blocks and runs callbacks. It never throws for an earlier job.
  template <class Work, class Callback = detail::Nothing>
  void addjob(Work&& work, Callback&& callback = {}, Where where = Where::current()) {
    add(any_worker, std::forward<Work>(work), std::forward<Callback>(callback), where);
  }
  /// Throws Error unless `index` is below `workers()`. A pool of 0 workers has worker 0.
  [[nodiscard]] Worker worker(int index);

  /// Driver. Waits for one job from `addjob` to end and runs its callback; returns false at once if
  /// none is pending. Then throws JobError if any job has failed.
  bool dojob();
  /// Driver. Waits for every job and runs the callbacks. Then throws JobError if any job failed.
  void synchronize();
  /// Driver. As `synchronize`, and joins the workers. Adding a job afterwards throws Error.
  void terminate();

  /// Drops the jobs that have not started, and asks the running ones to stop. It does not wait. A
  /// dropped job skips its callback and is no failure; its Future throws JobCancelled. Its captures
  /// are released now or, for a job bound to a worker, when that worker is free. Later jobs run.
  void cancel();
  [[nodiscard]] PoolStats stats() const;

  /// Whether `addjob` would return without waiting.
  [[nodiscard]] bool acceptsjob() const;
  /// Whether `dojob` has an end to wait for.
  [[nodiscard]] bool hasjob() const;
  /// Whether a job has failed and no JobError has reported it yet.
  [[nodiscard]] bool haserror() const;
  /// False once `terminate` has joined the workers.
  [[nodiscard]] bool isrunning() const;
  [[nodiscard]] int workers() const { return workers_; }

  /// Adds a job without blocking, whatever the capacity. Throws Error after `terminate`.
  template <class Work>
  Future<detail::ResultOf<Work>> submit(Work&& work, Where where = Where::current()) {
    return submit_as(detail::JobKind::ordinary, any_worker, std::forward<Work>(work), where);
  }
  [[nodiscard]] Background background() { return Background(this); }

  /// Calls `body(first, last)` in jobs, on ranges that together are [begin, end), and blocks until
  /// they have ended. After a failure it starts no more, and rethrows the first. The body is used
  /// in place, in either handoff mode.
  void parallel_for(std::int64_t begin, std::int64_t end,
                    c10::function_ref<void(std::int64_t, std::int64_t)> body,
                    Where where = Where::current());

  /// Driver. Runs a copy of the job on each worker, waits for them, and gives their results, if
  /// any, as a vector. Throws JobError if any of them throws.
  template <class Work>
  auto broadcast(const Work& work, Where where = Where::current()) {
    using Result = detail::ResultOf<const Work&>;
    std::vector<Future<Result>> futures(static_cast<std::size_t>(std::max(workers_, 1)));
    run_on_each([&](int worker) {
      futures[worker] = submit_as(detail::JobKind::ordinary, worker, work, where);
      return detail::FutureAccess::promise(futures[worker]);
    });
    if constexpr (!std::is_void_v<Result>) {
      std::vector<Result> results;
      results.reserve(futures.size());
      for (Future<Result>& future : futures) results.push_back(future.get());
      return results;
    }
  }

  /// Driver. Calls `make(worker)` on all workers at once, and waits as `broadcast` does.
  template <class Make, class T = std::decay_t<std::invoke_result_t<Make&, int>>>
  [[nodiscard]] WorkerLocal<T> local(Make make, Where where = Where::current()) {
    using Slot = typename WorkerLocal<T>::Slot;
    typename WorkerLocal<T>::Values values(static_cast<std::size_t>(std::max(workers_, 1)));
    broadcast(share([&] { values[this_worker()].reset(new Slot{T(make(this_worker()))}); }), where);
    return {id_, std::move(values)};
  }

  /// A range of `fn(element)`, in order, that runs two jobs for each worker ahead of its reader.
  /// Reading a result rethrows what its job threw. Leaving the range drops the jobs that have not
  /// started and waits for the others. The pool must outlive it.
  template <std::ranges::viewable_range Inputs, class Fn>
  [[nodiscard]] auto map(Inputs&& inputs, Fn fn, Where where = Where::current()) {
    using Function = typename detail::Unmarked<Fn>::Type;
    detail::Writer writer(handoff_);
    auto shared = std::make_shared<const Function>(detail::write_function(writer, std::move(fn)));
    auto start = [this, shared, where](std::ranges::range_value_t<Inputs> element) {
      // The range outlives its jobs, so they need not all count on one cache line.
      auto call = [&function = *shared](auto&& input) {
        return detail::call_with(function, input);
      };
      return submit_as(detail::JobKind::ordinary, any_worker,
                       job(share(std::move(call)), std::move(element)), where,
                       /*is_pool_kept=*/true);
    };
    return detail::MapRange(std::views::all(std::forward<Inputs>(inputs)), std::move(start),
                            static_cast<std::size_t>(std::max(2 * workers_, 1)));
  }

 private:
  friend struct detail::PoolAccess;
  static constexpr int any_worker = -1;

  template <class Work, class Callback>
  void add(int worker, Work&& work, Callback&& callback, Where where) {
    detail::Writer writer(handoff_);
    detail::Task task;
    task.origin.where = where;
    task.emplace<detail::Added<detail::ClosureOf<Work>, std::decay_t<Callback>>>(
        detail::make_closure(writer, std::forward<Work>(work)), std::forward<Callback>(callback));
    add_task(worker, task, writer);
  }

  template <class Work>
  Future<detail::ResultOf<Work>> submit_as(detail::JobKind kind, int worker, Work&& work,
                                           Where where, bool is_pool_kept = false) {
    detail::Writer writer(handoff_);
    detail::SharedPromise promise =
        detail::make_recycled<detail::JobPromise<detail::ClosureOf<Work>>>(
            detail::make_closure(writer, std::forward<Work>(work)));
    promise->kind = kind;
    promise->origin.where = where;
    submit_promise(worker, promise, writer, is_pool_kept);
    return detail::FutureAccess::make<detail::ResultOf<Work>>(std::move(promise));
  }

  void add_task(int worker, detail::Task& task, const detail::Writer& writer);
  void submit_promise(int worker, const detail::SharedPromise& promise,
                      const detail::Writer& writer, bool is_pool_kept);
  void run_on_each(c10::function_ref<detail::SharedPromise(int worker)> start);
  [[nodiscard]] detail::PoolState& state() const;

  int workers_;
  Handoff handoff_;
  detail::PoolId id_;
  detail::PoolState* state_;  // The process owns it. Jobs may use it all through the destructor.
};

}  // namespace hodcart
